/* Between the parts of the Perl tracer. It never calls Perl or follows its pointers directly.
 *
 * The code of an eval or of a file is freed as soon as it has run, and many scripts end before the
 * gatherer comes by. So the tracer notes names itself; see noted_names.h. A sub's id includes the
 * compiler's count of scopes at the time, so a later sub at the same address has another. */
#pragma once

#include "collector/base/proc.h"
#include "collector/runtime/batch.h"
#include "collector/runtime/noted_names.h"
#include "collector/runtime/perl/layouts.h"

enum { PERL_CALLS_MAX = 48 /* that are named together */ };

enum perl_symbol {
    PERL_LOOP,
    PERL_DEBUGGING_LOOP,
    PERL_MINOR_VERSION,
    PERL_FIRST_INTERPRETER,
    PERL_THREAD_KEY,
    PERL_OPS, /* the function of each kind of op */
    PERL_OWN_SYMBOLS,
    PERL_THREAD_VALUES = PERL_OWN_SYMBOLS, /* glibc's description of where a thread's values are */
    PERL_EVAL_BLOCK,                       /* that op's function, which perl_identify fills in */
    PERL_SYMBOLS
};

#define PERL_THREAD_VALUES_NAME "_thread_db_pthread_specific"

/* Its struct runtime_load. */
struct __attribute__((may_alias)) perl_load {
    struct perl_layout layout;
    uint32_t thread_values; /* an offset in a thread's descriptor, or 0 if that is not known */
    uint64_t first_interpreter;
    uint64_t thread_key;
};

/* What an interpreter is running. */
struct perl_position {
    uint64_t statement;
    uint64_t level;
};

enum perl_code {
    PERL_SUB,
    PERL_FILE, /* the code of a `require`, a `do` or an `eval` of a string */
    PERL_MAIN_PROGRAM,
    PERL_SORT_BLOCK,
    PERL_REGEX_BLOCK,
    PERL_DEFER_BLOCK,
};

/* A call that has yet to be named, and what has been read about it. */
struct perl_call {
    enum perl_code code;
    bool is_entry;
    uint64_t level;
    uint64_t sub_address;
    uint64_t statement_address; /* 0 if it is not known */
    const void *statement;
    const void *sub_head;
    const void *sub;
    const void *given_name;
    uint64_t id; /* of a sub */
};

/* One thread's trace, in its scratch memory. */
struct perl_walk {
    const struct perl_load *load;
    struct note_slot *notes;
    struct pprofd_trace *trace;
    enum pprofd_trace_result result;
    size_t call_count;
    struct perl_call calls[PERL_CALLS_MAX];
    struct name_text name, file;
    struct batch batch;
};

/* False if its frames cannot be read. Sets `version` in any case: 36 for 5.36, or 0. */
bool perl_identify(struct process_memory memory, uint64_t symbols[PERL_SYMBOLS],
                   struct runtime_load *load, uint8_t *version);

/* The position of the thread's interpreter, with a level of 0 if it has none. False if memory
 * cannot be read. */
bool perl_find_position(const struct perl_load *load, struct pprofd_trace *trace,
                        struct perl_position *position);
/* Turns the waiting calls into frames. */
void perl_name_calls(struct perl_walk *walk);
/* Puts the name of a sub, whose body has been read, in `walk->name`. `walk->file` is its file. */
bool perl_name_sub(struct perl_walk *walk, const void *sub);

enum pprofd_trace_result perl_trace(const struct perl_load *load, struct note_slot *notes,
                                    struct pprofd_trace *trace);
