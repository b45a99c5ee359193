#include "collector/runtime/file_namers.h"

#include "collector/runtime/go/names.h"

static const struct file_namer *const list[] = {
    &go_namer,
};

const struct file_namer *file_namer_for(int fd)
{
    for (size_t i = 0; i < COUNT_OF(list); i++)
        if (list[i]->recognizes(fd))
            return list[i];
    return NULL;
}
