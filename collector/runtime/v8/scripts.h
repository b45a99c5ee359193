/* Scripts' files and lines. V8 finds where lines end only when it needs to, so this reads the
 * source itself, once for each script. */
#pragma once

#include "collector/runtime/v8/heap.h"
#include "collector/runtime/v8/records.h"

struct v8_script {
    struct v8_key key;
    int64_t known_ns; /* it existed by then */
    uint32_t file;    /* an offset in `files` */
    uint32_t first_end;
    uint32_t end_count;
    int32_t first_line; /* 0 if its lines are not known */
};

/* Zeroed, it is empty. */
struct v8_scripts {
    struct v8_records table;
    struct buffer files;
    struct buffer line_ends; /* uint32_t positions, in order within each script */
};

/* The number of the record for a SharedFunctionInfo's script, or 0 if it cannot be read. */
uint32_t v8_scripts_find(struct v8_scripts *scripts, struct v8_heap *heap, uint64_t object);

static inline struct v8_script *v8_script(const struct v8_scripts *scripts, uint32_t number)
{
    return v8_records_at(&scripts->table, sizeof(struct v8_script), number);
}

const char *v8_script_file(const struct v8_scripts *scripts, uint32_t number);
/* 0 if it is not known. */
int32_t v8_script_line(const struct v8_scripts *scripts, uint32_t number, uint32_t position);

bool v8_scripts_are_crowded(const struct v8_scripts *scripts);
void v8_scripts_free(struct v8_scripts *scripts);
