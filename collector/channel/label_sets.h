/* The sets of labels that threads have carried. A set's number stands for it, in a thread and in a
 * record, so changing labels is one store, which no sample can see half done.
 *
 * Sets never change and are never freed. The library writes a set's text, then stores its offset
 * with release; whoever has a number loads the offset with acquire. */
#pragma once

#include "collector/base/common.h"

#include <stdatomic.h>

enum {
    LABELS_MAX = 8, /* on one thread */
    LABEL_KEY_MAX = 48,
    LABEL_VALUE_MAX = 192,
    LABEL_SET_BYTES_MAX = LABELS_MAX * (LABEL_KEY_MAX + LABEL_VALUE_MAX + 2) + 1,
    LABEL_SETS_MAX = 4096,
    LABEL_TEXT_BYTES = BY_WORD_SIZE(1 << 20, 128 << 10),
    LABEL_CHANGES = 1 << 14,
};

/* Zeroed, it holds only set 0, which is empty. */
struct label_sets {
    _Atomic uint32_t overflows; /* since they were last passed on */
    _Atomic uint32_t count;     /* of the numbers given out, and of the text's bytes */
    _Atomic uint32_t used;
    _Atomic uint64_t changes[LABEL_CHANGES]; /* recent results of label_sets_change */
    _Atomic uint16_t by_text[2 * LABEL_SETS_MAX];
    _Atomic uint32_t offsets[LABEL_SETS_MAX];
    char text[LABEL_TEXT_BYTES]; /* each set's "key=value\n" lines, in order, and a NUL */
};

/* Empty for a number that stands for no set. */
static inline const char *label_sets_text(const struct label_sets *sets, uint32_t set)
{
    return sets->text + (set < LABEL_SETS_MAX
                             ? atomic_load_explicit(&sets->offsets[set], memory_order_acquire)
                             : 0);
}

/* Whether label_sets_change could have made a set with this text. */
bool label_text_is_sound(const char *text);

/* Replaces `*set` by the one in which `key` has `value`, or is absent if that is null or empty. See
 * pprofd_label_set for the errors. Safe on any number of threads, and in signal handlers. */
int label_sets_change(struct label_sets *sets, uint32_t *set, const char *key, const char *value);
