/* DWARF is not read yet, so names come from symbol tables alone. */
#include "collector/symbol/debug_info.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
bool debug_info_present(const struct image *image)
{
    return false;
}
struct debug_info *debug_info_new(const struct image *image, const struct image *supplement)
{
    return NULL;
}
int debug_info_find(struct debug_info *info, uint64_t address, int64_t deadline_ns,
                    struct source_frame frames[INLINED_FRAMES_MAX])
{
    return 0;
}
void debug_info_unload(struct debug_info *info)
{
}
size_t debug_info_bytes(const struct debug_info *info)
{
    return 0;
}
void debug_info_free(struct debug_info *info)
{
}
