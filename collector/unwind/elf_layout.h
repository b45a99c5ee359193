/* What the unwinder needs from an ELF file's program headers. It reads them itself, since libelf
 * would call the host's malloc. */
#pragma once

#include "collector/base/proc.h"
#include "collector/channel/frame.h"

enum { SEGMENTS_MAX = 12 };

struct segment {
    uint64_t address;
    uint64_t offset;
    uint64_t file_size;
    bool executable;
};

struct elf_layout {
    struct segment segments[SEGMENTS_MAX];
    uint32_t segment_count;
    uint64_t start; /* of all segments */
    uint64_t limit;
    uint64_t eh_frame_header; /* an address, or 0 */
    uint64_t sframe;          /* likewise */
    uint64_t exidx;           /* likewise */
    uint32_t exidx_size;
    uint8_t build_id[BUILD_ID_MAX];
    uint8_t build_id_size;
};

/* An ELF file: a descriptor or, when that is negative, its first mapping in a process. */
struct elf_source {
    int fd;
    struct process_memory memory;
    uint64_t address;
};

int elf_layout_read(struct elf_source source, struct elf_layout *layout);

/* What is added to the file's addresses, given where one executable mapping is. */
int elf_layout_bias(const struct elf_layout *layout, uint64_t mapping_start,
                    uint64_t mapping_offset, uint64_t *bias);

/* A descriptor for a file made of a loaded module's segments, for when its own file is gone.
 * `whole_size` is nonzero for an image that is mapped whole, as the vDSO is. */
int elf_layout_copy_image(const struct elf_layout *layout, struct process_memory memory,
                          uint64_t bias, uint64_t whole_size);
