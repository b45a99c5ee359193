/* A frame holds a JSFunction, which the collector may move within milliseconds. So the signal
 * handler notes what each leads to: its SharedFunctionInfo, which seldom moves, and a fingerprint
 * that tells whether that is still there when the gatherer reads it.
 *
 * A note's `stack_address` is the JSFunction, its `id` the SharedFunctionInfo, and its `detail` the
 * fingerprint. */
#pragma once

#include "collector/runtime/v8/frames.h"
#include "collector/runtime/v8/versions.h"

/* The part of a SharedFunctionInfo that is the same in every version. */
struct v8_shared_fields {
    uint64_t name_or_scope;
    uint64_t outer_scope;
    uint64_t script;
    uint64_t counts;
    uint32_t flags;
    int32_t number; /* within its script; 0 for the top level, and negative for a builtin */
};

enum { V8_SCRIPT_ID = 64 /* its offset; V8 gives none twice */ };

static inline uint64_t v8_shared_fields_address(const struct v8_load *load, uint64_t shared)
{
    return shared - V8_POINTER_TAG + load->shared_flags - offsetof(struct v8_shared_fields, flags);
}

static inline bool v8_has_script(const struct v8_shared_fields *fields)
{
    return fields->number >= 0 && v8_is_pointer(fields->script);
}

static inline uint64_t v8_fingerprint(const struct v8_shared_fields *fields, uint64_t script_id)
{
    return v8_has_script(fields) ? script_id ^ (uint64_t)fields->number << 1
                                 : fields->name_or_scope | V8_POINTER_TAG;
}

enum pprofd_trace_result v8_trace(const struct v8_load *load, struct pprofd_trace *trace);
