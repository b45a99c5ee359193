/* An ELF file, read by the addresses that it was linked for. Nothing in it is trusted. It may also
 * be a copy of what was loaded, which has no sections and whose pointers are relocated. */
#pragma once

#include "collector/base/common.h"

#include <elf.h>

enum { GO_SEGMENTS_MAX = 16, GO_BLOCKS = 64, GO_BLOCK_BYTES = 512 };

struct go_file {
    int fd; /* the owner may replace it with another for the same file */
    uint64_t bias;
    size_t segment_count;
    Elf64_Phdr segments[GO_SEGMENTS_MAX]; /* those that are loaded */
    uint64_t relocations;                 /* the relative ones, in order of address */
    uint64_t relocation_count;
    uint64_t block_numbers[GO_BLOCKS]; /* plus one; 0 for an empty block */
    uint8_t blocks[GO_BLOCKS][GO_BLOCK_BYTES];
};

/* Whether Go's linker had a part in it. It takes three reads. */
bool go_file_is_go(int fd);
/* `file` is zeroed. `bias` is where it was loaded. */
bool go_file_open(struct go_file *file, int fd, uint64_t bias);

/* Stops at a segment's end. Returns how many bytes it read. */
size_t go_file_read_some(struct go_file *file, uint64_t address, void *bytes, size_t size);
/* The address that a pointer holds, or 0. */
uint64_t go_file_pointer(struct go_file *file, uint64_t address);
/* Cuts it short to fit. */
bool go_file_string(struct go_file *file, uint64_t address, char *text, size_t size);

static inline bool go_file_read(struct go_file *file, uint64_t address, void *bytes, size_t size)
{
    return go_file_read_some(file, address, bytes, size) == size;
}
