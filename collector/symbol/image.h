/* An ELF file's headers, and reads from it. Files are never mapped: one that was truncated
 * meanwhile would raise SIGBUS in the host. The headers outlive the descriptor, so that indexes
 * can be kept while the file is closed. A zeroed image is absent, and has no sections. */
#pragma once

#include "collector/channel/frame.h"
#include "collector/symbol/budget.h"

#include <elf.h>
#include <sys/stat.h>

struct build_id {
    uint8_t size;
    uint8_t bytes[BUILD_ID_MAX];
};

/* Bytes of a file. */
struct extent {
    uint64_t offset;
    uint64_t size;
};

struct image {
    bool present;
    bool sections_damaged; /* it claims section headers that cannot be read */
    bool open;
    int fd;
    struct array memory; /* the contents, when there is no file */
    uint64_t size;
    uint64_t identity; /* of the inode */
    uint64_t stamp;    /* changes with the inode or its contents */
    uint16_t machine;
    bool is_32_bit;
    struct build_id build_id;
    struct array headers;
    const Elf64_Phdr *segments;
    const Elf64_Shdr *sections;
    const char *section_names;
    size_t segment_count, section_count, section_names_size;
};

/* These three take over the descriptor or the array, even on failure. */
int image_open(struct image *image, int fd, struct budget *budget);
int image_open_memory(struct image *image, struct array *memory);
/* -ESTALE unless it is the same file, unchanged. */
int image_reopen(struct image *image, int fd);
bool image_changed(const struct image *image);
void image_close(struct image *image);
void image_free(struct image *image);

int image_read(const struct image *image, uint64_t offset, void *bytes, size_t size);
/* A string in a string table, cut short to fit. */
int image_read_string(const struct image *image, struct extent table, uint64_t index, char *text,
                      size_t size);
/* From an address to the end of its segment; empty if the file does not hold it. */
struct extent image_extent_at(const struct image *image, uint64_t address);

const char *image_section_name(const struct image *image, const Elf64_Shdr *section);
/* Null unless the section is there and has contents. */
const Elf64_Shdr *image_section(const struct image *image, const char *name);
const Elf64_Shdr *image_section_of_type(const struct image *image, uint32_t type);
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);

static inline size_t image_address_size(const struct image *image)
{
    return image->is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* A pointer to Thumb code is its address plus one. */
static inline uint64_t image_code_address(const struct image *image, uint64_t pointer)
{
    return image->machine == EM_ARM ? pointer & ~UINT64_C(1) : pointer;
}

static inline struct extent section_extent(const Elf64_Shdr *section)
{
    return (struct extent){section->sh_offset, section->sh_size};
}

uint64_t file_stamp(const struct stat *status);
bool build_id_equal(const struct build_id *a, const struct build_id *b);
