#include "collector/sample/labels.h"

const char *labels_text(uint32_t set)
{
    (void)set;
    return NULL;
}
