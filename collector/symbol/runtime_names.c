#include "collector/symbol/runtime_names.h"

#include <errno.h>

static int examine(struct runtime_names *names, int fd, uint64_t bias)
{
    const struct file_namer *const namer = file_namer_for(fd);
    if (namer && !(names->state = budget_allocate(names->budget, namer->state_size)))
        return -ENOMEM;
    names->namer = namer;
    if (namer && !namer->open(names->state, fd, bias))
        runtime_names_free(names);
    names->is_examined = true;
    return 0;
}

int runtime_names_find(struct runtime_names *names, const struct image *image, uint64_t bias,
                       uint64_t offset, struct symbol_line lines[INLINED_FRAMES_MAX])
{
    if (!image->present || !image->open)
        return 0;
    const int error = names->is_examined ? 0 : examine(names, image->fd, bias);
    if (!names->namer)
        return error;
    struct file_frame frames[INLINED_FRAMES_MAX];
    const size_t count =
        names->namer->find(names->state, image->fd, offset, frames, COUNT_OF(frames));
    for (size_t i = 0; i < count; i++)
        lines[i] = (struct symbol_line){frames[i].name, frames[i].name,
                                        frames[i].file ? frames[i].file : "", frames[i].line,
                                        frames[i].start_line};
    return (int)count;
}

void runtime_names_free(struct runtime_names *names)
{
    if (names->namer)
        budget_free(names->budget, names->state, names->namer->state_size);
    *names = (struct runtime_names){.budget = names->budget};
}
