/* Between the parts of the PHP tracer. It never calls PHP or follows its pointers directly.
 *
 * Without opcache, functions die with each request, long before the gatherer comes by. So the
 * tracer notes their names itself; see noted_names.h. An id is a hash of the names and of the first
 * line, and so is the same in every request. */
#pragma once

#include "collector/runtime/batch.h"
#include "collector/runtime/noted_names.h"
#include "collector/runtime/php/layouts.h"

enum { PHP_CALLS_MAX = 48 /* that are named together */ };

enum php_symbol { PHP_LOOP, PHP_GLOBALS, PHP_MODULES, PHP_GENERATOR_CLASS, PHP_SYMBOLS };

/* Its struct runtime_load. The version is not there: PHP exports none until it has started. */
struct __attribute__((may_alias)) php_load {
    uint64_t symbols[PHP_SYMBOLS];
};

struct php_string {
    uint64_t address;
    const void *head;
};

/* A call that has yet to be named, and what has been read about it. */
struct php_call {
    uint64_t instruction;
    uint64_t function_address;
    uint64_t result_address;
    bool is_top;
    bool has_arguments;
    const void *function;
    const void *line;
    const void *class_name_address;
    struct php_string name, class_name, file;
    uint64_t id;
};

/* One thread's trace, in its scratch memory. */
struct php_walk {
    const struct php_load *load;
    const struct php_layout *layout;
    struct note_slot *notes;
    struct pprofd_trace *trace;
    uint64_t other_instruction; /* where registers say that the innermost call is, or 0 */
    bool has_named;             /* any call, so the next is not the innermost */
    bool has_left_fiber;        /* the calls from here on are on another native stack */
    enum pprofd_trace_result result;
    uint64_t hashed_address, hash; /* of the last string that PHP had not hashed */
    size_t call_count;
    struct php_call calls[PHP_CALLS_MAX];
    struct name_text name, file;
    struct batch batch;
};

/* The ZEND_MODULE_API_NO of a PHP, or 0 if it has not started. */
uint32_t php_read_api(const struct php_load *load, struct pprofd_trace *reader);
/* Null for an unknown version. */
const struct php_layout *php_find_layout(uint32_t api);

/* Turns the waiting calls into frames. */
void php_name_calls(struct php_walk *walk);

/* Without a layout it only tells whether memory is closed, so that the version could not be read.
 */
enum pprofd_trace_result php_trace(const struct php_load *load, const struct php_layout *layout,
                                   struct note_slot *notes, struct pprofd_trace *trace);
