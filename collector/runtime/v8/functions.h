/* Functions' names, scripts and first lines, by their SharedFunctionInfo. What has been read is
 * kept, so it outlives the function, its worker thread and its process. */
#pragma once

#include "collector/runtime/v8/scripts.h"

struct v8_function {
    struct v8_key key; /* as in a note; see trace.h */
    uint32_t name;     /* an offset in `names` */
    uint32_t script;   /* its number; 0 for a builtin */
    int32_t first_line;
};

/* Zeroed, it is empty. */
struct v8_functions {
    struct v8_records table;
    struct buffer names;
    struct v8_scripts scripts;
};

/* The key of what is at an address now. Its object is 0 if that cannot be read. */
struct v8_key v8_function_key(struct v8_heap *heap, uint64_t shared);
/* The number of a function's record; 0 if it has none and is no longer there to be read. */
uint32_t v8_functions_find(struct v8_functions *functions, struct v8_heap *heap, struct v8_key key);

static inline const struct v8_function *v8_function(const struct v8_functions *functions,
                                                    uint32_t number)
{
    return v8_records_at(&functions->table, sizeof(struct v8_function), number);
}

static inline size_t v8_function_count(const struct v8_functions *functions)
{
    return BUFFER_COUNT(&functions->table.records, struct v8_function);
}

static inline const char *v8_function_name(const struct v8_functions *functions, uint32_t number)
{
    return (const char *)functions->names.data + v8_function(functions, number)->name;
}

bool v8_functions_are_crowded(const struct v8_functions *functions);
void v8_functions_free(struct v8_functions *functions);
