/* The headers of any file that a host maps: the layout stays within its arrays, is the same from
 * the file as from memory, and gives a bias that agrees with one of its segments. */
#include "collector/unwind/elf_layout.h"

#include "collector/base/common.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define MAPPING_START UINT64_C(0x7f1234560000)

static void check_bias(const struct elf_layout *layout, uint64_t offset)
{
    uint64_t bias;
    if (elf_layout_bias(layout, MAPPING_START, offset, &bias) < 0)
        return;
    bool agrees = false;
    for (const struct segment *each = layout->segments;
         each < layout->segments + layout->segment_count; each++)
        agrees |= each->executable && bias + each->address == MAPPING_START + each->offset - offset;
    assert(agrees);
}

static void check_same_in_memory(const struct elf_layout *layout, const uint8_t *data)
{
    struct elf_layout loaded;
    const int error =
        elf_layout_read((struct elf_source){-1, {.tid = getpid()}, (uintptr_t)data}, &loaded);
    assert(error == 0 && loaded.segment_count == layout->segment_count);
    assert(loaded.start == layout->start && loaded.limit == layout->limit);
    assert(loaded.eh_frame_header == layout->eh_frame_header);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(close_fd) const int fd = memfd_create("module", MFD_CLOEXEC);
    const ssize_t written = write(fd, data, size);
    assert(written == (ssize_t)size);

    struct elf_layout layout = {0};
    const int error = elf_layout_read((struct elf_source){.fd = fd}, &layout);
    if (error < 0) {
        assert(error == -ENOEXEC && layout.segment_count == 0 && layout.build_id_size == 0);
        return 0;
    }
    assert(layout.segment_count > 0 && layout.segment_count <= SEGMENTS_MAX);
    assert(layout.build_id_size <= BUILD_ID_MAX);
    assert(memmem(data, size, layout.build_id, layout.build_id_size));
    const uint64_t page = (uint64_t)getpagesize();
    for (uint32_t i = 0; i < layout.segment_count; i++) {
        assert(layout.segments[i].address >= layout.start);
        check_bias(&layout, layout.segments[i].offset / page * page);
    }
    check_same_in_memory(&layout, data);
    return 0;
}
