#include "collector/sample/labels.h"

static struct label_sets *_Atomic attached;

void labels_attach(struct label_sets *sets)
{
    attached = sets;
}

const char *labels_text(uint32_t set)
{
    const struct label_sets *const sets = attached;
    return sets && set != 0 ? label_sets_text(sets, set) : NULL;
}

uint32_t labels_take_overflows(void)
{
    struct label_sets *const sets = attached;
    return sets && sets->overflows > 0 ? atomic_exchange(&sets->overflows, 0) : 0;
}
