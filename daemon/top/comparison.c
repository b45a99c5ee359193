#include "daemon/top/comparison.h"

#include "daemon/top/significance.h"
#include "proto/merge.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static void set_share(struct share_change *change, const struct functions *functions, int64_t value,
                      bool is_base)
{
    *(is_base ? &change->before : &change->after) = functions_share(functions, value);
    change->amount = value_sum(change->amount, is_base ? value_sum(~value, 1) : value);
}

static int add_side(const struct functions *functions, bool is_base, struct table *seen,
                    struct buffer *changes)
{
    const struct function *const each = functions->each.data;
    for (size_t i = 0; i < functions_count(functions); i++) {
        const int32_t index = table_intern(seen, each[i].name, strlen(each[i].name) + 1);
        const bool is_new = (size_t)index == BUFFER_COUNT(changes, struct change);
        if (index < 0 || (is_new && !buffer_extend(changes, sizeof(struct change))) ||
            !changes->data)
            return -ENOMEM;
        struct change *const change = (struct change *)changes->data + index;
        change->name = each[i].name;
        set_share(&change->self, functions, each[i].self, is_base);
        set_share(&change->total, functions, each[i].total, is_base);
    }
    return 0;
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct change *const a = left, *const b = right;
    /* Shares that differ only by rounding count as equal. */
    const double keys[][2] = {
        {round(fabs(growth_of(&a->self)) * 1e9), round(fabs(growth_of(&b->self)) * 1e9)},
        {(double)a->self.amount, (double)b->self.amount},
        {fabs(growth_of(&a->total)), fabs(growth_of(&b->total))}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? 1 : -1;
    return strcmp(a->name, b->name);
}

int compare_sources(const struct source *base, const struct source *source, struct buffer *changes)
{
    CLEANUP(table_free) struct table seen = {0};
    if (add_side(&base->functions, true, &seen, changes) < 0 ||
        add_side(&source->functions, false, &seen, changes) < 0)
        return -ENOMEM;
    const double before = sample_count_of(base), after = sample_count_of(source);
    const size_t count = BUFFER_COUNT(changes, struct change);
    struct change *const each = changes->data;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct share_change *const shares[] = {&each[i].self, &each[i].total};
        bool has_changed = false;
        for (size_t j = 0; j < COUNT_OF(shares); j++) {
            shares[j]->is_significant = shares_differ(
                (struct observed_share){shares[j]->before, before},
                (struct observed_share){shares[j]->after, after}, count * COUNT_OF(shares));
            has_changed |= shares[j]->amount != 0 || growth_of(shares[j]) != 0;
        }
        if (has_changed)
            each[kept++] = each[i];
    }
    changes->size = kept * sizeof *each;
    if (kept > 0)
        qsort(each, kept, sizeof *each, compare_largest_first);
    return 0;
}
