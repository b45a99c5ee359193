#include "collector/unwind/elf_layout.h"

#include "collector/base/access.h"
#include "collector/base/arch.h"
#include "collector/base/proc.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

enum {
    PROGRAM_HEADERS_MAX = 64,
    SEGMENT_SFRAME = 0x6474e554, /* PT_GNU_SFRAME, which older headers lack */
    NOTE_BYTES_MAX = 1024,
    IMAGE_CODE_BYTES_MAX = 4 << 20, /* names need little from a segment that is only code */
    IMAGE_SEGMENT_BYTES_MAX = 32 << 20,
};

static bool read_at(struct elf_source source, uint64_t offset, void *bytes, size_t size)
{
    if (source.fd >= 0)
        return access_read_file(source.fd, bytes, size, (off_t)offset) == (ssize_t)size;
    return process_read(source.memory, source.address + offset, bytes, size) == size;
}

static void find_build_id(struct elf_source source, const ElfW(Phdr) * header,
                          struct elf_layout *layout)
{
    uint8_t notes[NOTE_BYTES_MAX];
    const size_t size = MINIMUM(header->p_filesz, sizeof notes);
    const size_t alignment = header->p_align == 8 ? 8 : 4;
    if (!read_at(source, header->p_offset, notes, size))
        return;
    for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= size;) {
        ElfW(Nhdr) note;
        memcpy(&note, notes + offset, sizeof note);
        const size_t name = offset + sizeof note;
        const uint64_t value = ROUND_UP((uint64_t)name + note.n_namesz, alignment);
        if (value + note.n_descsz > size)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(notes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0 &&
            note.n_descsz <= BUILD_ID_MAX) {
            memcpy(layout->build_id, notes + value, note.n_descsz);
            layout->build_id_size = (uint8_t)note.n_descsz;
        }
        offset = ROUND_UP(value + note.n_descsz, alignment);
    }
}

int elf_layout_read(struct elf_source source, struct elf_layout *layout)
{
    ElfW(Ehdr) file;
    ElfW(Phdr) headers[PROGRAM_HEADERS_MAX];
    if (!read_at(source, 0, &file, sizeof file) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 ||
        file.e_ident[EI_CLASS] != ARCH_ELF_CLASS || file.e_phentsize != sizeof headers[0] ||
        file.e_phnum > PROGRAM_HEADERS_MAX ||
        !read_at(source, file.e_phoff, headers, file.e_phnum * sizeof headers[0]))
        return -ENOEXEC;

    struct elf_layout found = {.start = UINT64_MAX};
    for (const ElfW(Phdr) *header = headers; header < headers + file.e_phnum; header++) {
        if (header->p_type == PT_GNU_EH_FRAME) {
            found.eh_frame_header = header->p_vaddr;
        } else if (header->p_type == SEGMENT_SFRAME) {
            found.sframe = header->p_vaddr;
        } else if (header->p_type == PT_ARM_EXIDX && file.e_machine == EM_ARM) {
            found.exidx = header->p_vaddr;
            found.exidx_size = (uint32_t)header->p_memsz;
        } else if (header->p_type == PT_NOTE) {
            find_build_id(source, header, &found);
        } else if (header->p_type == PT_LOAD && found.segment_count < SEGMENTS_MAX) {
            found.segments[found.segment_count++] = (struct segment){
                header->p_vaddr, header->p_offset, header->p_filesz, header->p_flags & PF_X};
            found.start = MINIMUM(found.start, header->p_vaddr);
            found.limit = MAXIMUM(found.limit, (uint64_t)header->p_vaddr + header->p_memsz);
        }
    }
    if (found.segment_count == 0)
        return -ENOEXEC;
    *layout = found;
    return 0;
}

int elf_layout_bias(const struct elf_layout *layout, uint64_t mapping_start,
                    uint64_t mapping_offset, uint64_t *bias)
{
    const uint64_t page = (uint64_t)getpagesize();
    const struct segment *found = NULL;
    /* Segments may share a page of the file; it belongs to the last that starts in it. */
    for (uint32_t i = 0; i < layout->segment_count; i++) {
        const struct segment *const segment = &layout->segments[i];
        if (segment->executable && mapping_offset >= segment->offset / page * page &&
            mapping_offset < segment->offset + segment->file_size)
            found = segment;
    }
    if (!found)
        return -ENOEXEC;
    *bias = mapping_start - mapping_offset - (found->address - found->offset);
    return 0;
}

static void copy_range(int fd, uint64_t offset, struct process_memory memory, uint64_t address,
                       uint64_t size)
{
    uint8_t bytes[16 * KIB];
    for (uint64_t done = 0; done < size;) {
        const size_t got =
            process_read(memory, address + done, bytes, MINIMUM(size - done, sizeof bytes));
        if (got == 0 || pwrite(fd, bytes, got, (off_t)(offset + done)) != (ssize_t)got)
            return;
        done += got;
    }
}

int elf_layout_copy_image(const struct elf_layout *layout, struct process_memory memory,
                          uint64_t bias, uint64_t whole_size)
{
    CLEANUP(close_fd) int fd = memfd_create("pprofd-image", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (whole_size > 0) {
        copy_range(fd, 0, memory, bias + layout->start, whole_size);
        return take_fd(&fd);
    }
    for (uint32_t i = 0; i < layout->segment_count; i++) {
        const struct segment *const segment = &layout->segments[i];
        if (!segment->executable || i == 0 || segment->file_size <= IMAGE_CODE_BYTES_MAX)
            copy_range(fd, segment->offset, memory, bias + segment->address,
                       MINIMUM(segment->file_size, (uint64_t)IMAGE_SEGMENT_BYTES_MAX));
    }
    ElfW(Ehdr) header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header)
        return -EIO;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return pwrite(fd, &header, sizeof header, 0) == sizeof header ? take_fd(&fd) : -EIO;
}
