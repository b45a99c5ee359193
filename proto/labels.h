/* Reads a sample's string labels, which a snapshot holds as "key=value\n" for each. */
#pragma once

#include "collector/base/common.h"

#include <string.h>

struct label {
    const char *key;
    size_t key_size;
    const char *value;
    size_t value_size;
};

/* Reads the label at `*cursor` and moves past it. False at the end. */
static inline bool label_next(const char **cursor, struct label *label)
{
    if (**cursor == '\0')
        return false;
    label->key = *cursor;
    label->key_size = strcspn(label->key, "=\n");
    label->value = label->key + label->key_size + (label->key[label->key_size] == '=');
    label->value_size = strcspn(label->value, "\n");
    *cursor = label->value + label->value_size + (label->value[label->value_size] == '\n');
    return true;
}

/* `go tool pprof -diff_base` gives this label, with the value "true", to the base's samples. */
#define DIFF_BASE_LABEL "pprof::base"

static inline bool labels_mark_diff_base(const char *labels)
{
    static const char mark[] = DIFF_BASE_LABEL "=true\n";
    for (struct label label; label_next(&labels, &label);)
        if (strncmp(label.key, mark, strlen(mark)) == 0)
            return true;
    return false;
}
