/* Where V8's code is. The builtins, which include the interpreter, lie among its module's code, and
 * each isolate may map them again near the code that it generates. */
#pragma once

#include "collector/runtime/runtime.h"

/* As addresses in the module's file. */
struct v8_builtins {
    /* These two tell the module, whose mappings may each have a number of their own. */
    uint64_t eh_frame_header;
    uint64_t module_limit;
    uint64_t start;
    uint64_t limit;
};

enum v8_code_region {
    V8_NATIVE_CODE,
    V8_BUILTIN_CODE,
    V8_GENERATED_CODE,
    V8_UNMAPPED_CODE, /* generated since the last scan, or no code at all */
};

/* `placement` is any of V8's module. */
bool v8_builtins_find(struct unwinder *unwinder, const struct placement *placement,
                      struct v8_builtins *builtins);

enum v8_code_region v8_code_region(const struct v8_builtins *builtins,
                                   const struct address_space *space, uint64_t address);

/* As a pprofd_tracer's `claim`. */
size_t v8_claim_code(const struct v8_builtins *builtins, const struct address_space *space,
                     struct pprofd_range *ranges, size_t capacity);
