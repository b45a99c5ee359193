#include "collector/unwind/moved_text.h"

#include "collector/base/access.h"

#include <stdio.h>
#include <string.h>

enum { NEIGHBOUR_DISTANCE_MAX = 4, SEGMENT_PADDING_BYTES_MAX = 8 << 20 };

/* A few may differ, where a debugger or the program has patched the code. */
enum { PROBES = 5, PROBES_MATCHING_MIN = 3, PROBE_BYTES = 64 };

static bool holds_copy(int fd, uint64_t offset, struct process_memory memory, uint64_t address,
                       uint64_t size, bool may_be_blank)
{
    static const uint8_t blank[PROBE_BYTES];
    const size_t part = MINIMUM(size, sizeof blank);
    int matching = 0;
    for (uint64_t i = 0; i < PROBES; i++) {
        const uint64_t at = (size - part) / (PROBES - 1) * i;
        uint8_t stored[PROBE_BYTES], loaded[PROBE_BYTES];
        if (process_read(memory, address + at, loaded, part) != part)
            continue;
        if (memcmp(loaded, blank, part) == 0)
            matching += may_be_blank;
        else
            matching += access_read_file(fd, stored, part, (off_t)(offset + at)) == (ssize_t)part &&
                        memcmp(stored, loaded, part) == 0;
    }
    return matching >= PROBES_MATCHING_MIN;
}

/* The executable segment that the mapping has a copy of, if the file has this bias; or null. */
static const struct segment *match_segment(int fd, const struct elf_layout *layout, uint64_t bias,
                                           struct process_memory memory,
                                           const struct mapping *mapping, bool may_be_blank)
{
    for (const struct segment *segment = layout->segments;
         segment < layout->segments + layout->segment_count; segment++) {
        const uint64_t first = bias + segment->address;
        const uint64_t start = MAXIMUM(first, mapping->start);
        const uint64_t limit = MINIMUM(first + segment->file_size, mapping->limit);
        if (segment->executable && start < limit &&
            holds_copy(fd, segment->offset + (start - first), memory, start, limit - start,
                       may_be_blank))
            return segment;
    }
    return NULL;
}

/* A file may also be mapped just to be read. And V8 maps a part of its code a second time, with no
 * data beside it, next to the blank memory that it generates code in. */
static bool is_part_of_loaded_file(const struct surroundings *around, const struct mapping *part)
{
    for (size_t i = 0; part->offset != 0 && i < around->count; i++) {
        const struct mapping *const other = &around->list[i];
        const uint64_t skew = (other->start - other->offset) - (part->start - part->offset);
        if (other->inode == part->inode && !other->executable &&
            skew + SEGMENT_PADDING_BYTES_MAX <= 2 * (uint64_t)SEGMENT_PADDING_BYTES_MAX)
            return true;
    }
    return false;
}

/* `neighbour` is a mapping of the file, or null for the program. Memory that is still to be filled
 * counts only where that shows that the file is loaded. */
static const struct segment *find_bias(int fd, const struct elf_layout *layout,
                                       const struct mapping *neighbour,
                                       struct process_memory memory,
                                       const struct surroundings *around, uint64_t *bias)
{
    const struct mapping *const mapping = &around->list[around->index];
    const bool may_be_blank = neighbour && is_part_of_loaded_file(around, neighbour);
    const uint64_t page = (uint64_t)getpagesize();
    const struct segment *found = NULL;
    for (uint32_t i = 0; !found && i < layout->segment_count; i++) {
        const struct segment *const segment = &layout->segments[i];
        if (!neighbour)
            *bias = mapping->start - segment->address / page * page;
        else if (neighbour->offset >= segment->offset / page * page &&
                 neighbour->offset < segment->offset + segment->file_size)
            *bias = neighbour->start - neighbour->offset - (segment->address - segment->offset);
        else
            continue;
        found = match_segment(fd, layout, *bias, memory, mapping, may_be_blank);
    }
    if (found || neighbour)
        return found;
    *bias = 0;
    return match_segment(fd, layout, 0, memory, mapping, false);
}

/* The nearest mapping of another file in one direction, or null. Huge pages have inodes too. */
static const struct mapping *find_neighbour(const struct surroundings *around, int direction)
{
    const struct mapping *const own = &around->list[around->index];
    size_t index = around->index;
    for (int i = 0; i < NEIGHBOUR_DISTANCE_MAX && (index += (size_t)direction) < around->count;
         i++) {
        const struct mapping *const other = &around->list[index];
        if (other->inode && other->path[0] == '/' && strcmp(other->path, own->path) != 0)
            return other;
    }
    return NULL;
}

static int open_program(const struct address_space *space, char name[MODULE_PATH_MAX])
{
    char path[sizeof space->directory + 8];
    (void)snprintf(path, sizeof path, "%s/exe", space->directory);
    const ssize_t size = readlinkat(space->proc, path, name, MODULE_PATH_MAX - 1);
    name[MAXIMUM(size, 0)] = '\0';
    return name[0] == '/' ? file_open(space->proc, path) : -1;
}

static int try_file(const struct address_space *space, const struct surroundings *around,
                    const struct mapping *neighbour, struct moved_text *found)
{
    const struct mapping *const mapping = &around->list[around->index];
    CLEANUP(access_close)
    int fd =
        neighbour ? address_space_open_mapped(space, neighbour) : open_program(space, found->path);
    struct file_identity identity;
    if (fd < 0 || elf_layout_read((struct elf_source){.fd = fd}, &found->layout) < 0)
        return -1;
    const struct segment *const segment =
        find_bias(fd, &found->layout, neighbour, space->memory, around, &found->bias);
    if (!segment || !file_identity_read(fd, &identity))
        return -1;
    const uint64_t first = found->bias + segment->address;
    const uint64_t start = MAXIMUM(mapping->start, first - first % (uint64_t)getpagesize());
    found->original =
        (struct mapping){start, mapping->limit, segment->offset + (start - first), identity.inode,
                         .path = neighbour ? neighbour->path : found->path};
    return take_fd(&fd);
}

/* A file that the loader mapped has another segment right beside its code. */
static bool may_be_moved(const struct surroundings *around)
{
    const struct mapping *const own = &around->list[around->index];
    if (own->inode == 0)
        return strcmp(own->path, "[vdso]") != 0;
    return !(around->index > 0 && own[-1].inode == own->inode) &&
           !(around->index + 1 < around->count && own[1].inode == own->inode);
}

int moved_text_find(const struct address_space *space, const struct surroundings *around,
                    struct moved_text *found)
{
    if (!may_be_moved(around))
        return -1;
    for (int direction = -1; direction <= 1; direction += 2) {
        const struct mapping *const neighbour = find_neighbour(around, direction);
        const int fd = neighbour ? try_file(space, around, neighbour, found) : -1;
        if (fd >= 0)
            return fd;
    }
    return try_file(space, around, NULL, found);
}

/* Another library may have come to the same address with much the same code. So a file counts only
 * by the names that the kernel, libhugetlbfs and the usual mount point give huge pages. */
bool moved_text_replaces(const struct address_space *space, const struct placement *placement,
                         const struct mapping *mapping)
{
    struct module *const module = modules_get(space->modules, placement->module);
    return module && placement->is_elf && mapping->start < placement->limit &&
           mapping->limit > placement->start &&
           (mapping->inode == 0 || strstr(mapping->path, "huge")) &&
           match_segment(modules_file(space->modules, module), &placement->layout, placement->bias,
                         space->memory, mapping, false);
}
