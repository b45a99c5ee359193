#include "collector/base/program_file.h"

#include "collector/base/libc.h"
#include "collector/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <paths.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

enum {
    CHUNK_BYTES = 512,
    NAME_BYTES_MAX = 64,
    /* A file is not read beyond these, however it is damaged. */
    SEGMENTS_MAX = 256,
    DYNAMIC_ENTRIES_MAX = 4096,
    LINKER_BYTES_MAX = 4 << 20,
    NAMES_BYTES_MAX = 64 << 20,
    /* The start of glibc's dynamic linker, which holds its headers and its build ID. */
    LINKER_START_BYTES = 1024,
};

/* A table in a file, read a chunk at a time. */
struct table {
    int fd;
    uint64_t offset;
    size_t entry_size;
    size_t count;
    size_t first; /* of the entries in `chunk` */
    size_t held;
    uint64_t chunk[CHUNK_BYTES / sizeof(uint64_t)];
};

static long read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    return raw_pread(fd, memset(bytes, 0, size), size, offset);
}

/* Null past the end of the table or of the file. */
static const void *table_entry(struct table *table, size_t index)
{
    if (index >= table->count)
        return NULL;
    if (index - table->first >= table->held) {
        const long size = read_at(table->fd, table->chunk, sizeof table->chunk,
                                  table->offset + index * table->entry_size);
        table->first = index;
        table->held = size > 0 ? (size_t)size / table->entry_size : 0;
    }
    return table->held > 0 ? (char *)table->chunk + (index - table->first) * table->entry_size
                           : NULL;
}

/* The offset of what follows `text` within a part of a file, or 0. */
static uint64_t search(int fd, uint64_t offset, uint64_t size, const char *text, size_t length)
{
    char chunk[2 * CHUNK_BYTES];
    for (uint64_t done = 0; done < size; done += sizeof chunk - length) {
        const long held = read_at(fd, chunk, MINIMUM(sizeof chunk, size - done), offset + done);
        if (held < (long)length)
            break;
        const char *const found = memmem(chunk, (size_t)held, text, length);
        if (found)
            return offset + done + (size_t)(found - chunk) + length;
    }
    return 0;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_our_linker(int fd)
{
    const int saved_errno = errno;
    const char *const ours = (const char *)getauxval(AT_BASE);
    errno = saved_errno;
    char start[LINKER_START_BYTES];
    return ours && read_at(fd, start, sizeof start, 0) == sizeof start &&
           memcmp(start, ours, sizeof start) == 0;
}

/* The number that follows the next `text` before `limit`, or -1. `offset` moves on to it. */
static int next_number(int fd, uint64_t *offset, uint64_t limit, const char *text)
{
    *offset = search(fd, *offset, limit - *offset, text, strlen(text));
    char digits[4];
    if (*offset == 0 || read_at(fd, digits, sizeof digits, *offset) < 0)
        return -1;
    int number = 0;
    for (size_t i = 0; i < sizeof digits && digits[i] >= '0' && digits[i] <= '9'; i++)
        number = number * 10 + digits[i] - '0';
    return number;
}

/* Goes by what `ld.so --version` prints, which one before glibc 2.33 cannot. */
static enum program_kind judge_linker(int fd, int *glibc_minor)
{
    *glibc_minor = IS_GLIBC && is_our_linker(fd)
                       ? BUILD_GLIBC_MINOR
                       : next_number(fd, &(uint64_t){0}, LINKER_BYTES_MAX, " release version 2.");
    return *glibc_minor >= OLDEST_GLIBC_MINOR ? PROGRAM_GLIBC : PROGRAM_OTHER_LIBC;
}

/* musl's is also its C library, and 1.2.2 was the first to have _Fork. */
static enum program_kind judge_musl_linker(int fd)
{
    static const char name[] = "_Fork";
    return (!IS_GLIBC && is_our_linker(fd)) || search(fd, 0, LINKER_BYTES_MAX, name, sizeof name)
               ? PROGRAM_MUSL
               : PROGRAM_OLD_MUSL;
}

static enum program_kind judge_linker_at(const char *path, int *glibc_minor)
{
    CLEANUP(program_file_close) const int fd = program_file_open(AT_FDCWD, path);
    if (fd < 0)
        return fd == -ENOENT ? PROGRAM_LINKER_MISSING : PROGRAM_OTHER_LIBC;
    const char *const slash = strrchr(path, '/');
    return starts_with(slash ? slash + 1 : path, "ld-musl-") ? judge_musl_linker(fd)
                                                             : judge_linker(fd, glibc_minor);
}

enum program_kind program_file_judge_linker(const char *path)
{
    return judge_linker_at(path, &(int){0});
}

static bool is_go_note(int fd, uint64_t offset)
{
    struct {
        ElfW(Nhdr) header;
        char name[4];
    } note;
    return read_at(fd, &note, sizeof note, offset) == sizeof note &&
           memcmp(note.name, "Go\0", sizeof note.name) == 0;
}

static uint64_t offset_of_address(struct table *segments, uint64_t address)
{
    const ElfW(Phdr) * segment;
    for (size_t i = 0; (segment = table_entry(segments, i)); i++)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment->p_offset + address - segment->p_vaddr;
    return 0;
}

static void note_library(int fd, uint64_t name_offset, struct program_file *program)
{
    static const char *const runtimes[] = {"libasan.so", "libhwasan.so", "liblsan.so", "libtsan.so",
                                           "libclang_rt."};
    char name[NAME_BYTES_MAX + 1] = "";
    read_at(fd, name, NAME_BYTES_MAX, program->names_offset + name_offset);
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        program->needs_sanitizer |= starts_with(name, runtimes[i]);
    program->needs_address_sanitizer |=
        starts_with(name, "libasan.so") || starts_with(name, "libclang_rt.asan");
}

/* Returns whether the file has a library's name, as a dynamic linker does. */
static bool read_dynamic(struct table *dynamic, struct table *segments,
                         struct program_file *program)
{
    bool has_name = false;
    const ElfW(Dyn) * entry;
    for (size_t i = 0; (entry = table_entry(dynamic, i)) && entry->d_tag != DT_NULL; i++) {
        has_name |= entry->d_tag == DT_SONAME;
        if (entry->d_tag == DT_STRTAB)
            program->names_offset = offset_of_address(segments, entry->d_un.d_ptr);
        if (entry->d_tag == DT_STRSZ)
            program->names_size = MINIMUM(entry->d_un.d_val, (uint64_t)NAMES_BYTES_MAX);
    }
    for (size_t i = 0; (entry = table_entry(dynamic, i)) && entry->d_tag != DT_NULL; i++)
        if (entry->d_tag == DT_NEEDED)
            note_library(dynamic->fd, entry->d_un.d_val, program);
    return has_name;
}

/* Returns as read_dynamic does. Not inlined, so that its tables leave the stack early. */
__attribute__((noinline)) static bool read_segments(int fd, const ElfW(Ehdr) * header,
                                                    struct program_file *program)
{
    struct table segments = {.fd = fd,
                             .offset = header->e_phoff,
                             .entry_size = sizeof(ElfW(Phdr)),
                             .count = MINIMUM(header->e_phnum, SEGMENTS_MAX)};
    struct table dynamic = {.fd = fd, .entry_size = sizeof(ElfW(Dyn))};
    const ElfW(Phdr) * segment;
    for (size_t i = 0; (segment = table_entry(&segments, i)); i++) {
        if (segment->p_type == PT_INTERP && !program->interpreter[0]) {
            read_at(fd, program->interpreter, MINIMUM(segment->p_filesz, PROGRAM_LINE_MAX - 1),
                    segment->p_offset);
        } else if (segment->p_type == PT_NOTE) {
            program->is_go |= is_go_note(fd, segment->p_offset);
        } else if (segment->p_type == PT_DYNAMIC) {
            dynamic.offset = segment->p_offset;
            dynamic.count = MINIMUM(segment->p_filesz / sizeof(ElfW(Dyn)), DYNAMIC_ENTRIES_MAX);
        }
    }
    return read_dynamic(&dynamic, &segments, program);
}

static enum program_kind read_elf(int fd, struct program_file *program)
{
    ElfW(Ehdr) header;
    if (read_at(fd, &header, sizeof header, 0) != sizeof header)
        return PROGRAM_CUT_SHORT;
    if (header.e_ident[EI_CLASS] != ARCH_ELF_CLASS || header.e_machine != ARCH_ELF_MACHINE)
        return PROGRAM_FOREIGN;
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
        return PROGRAM_NOT_EXECUTABLE;
    const bool is_linker = read_segments(fd, &header, program);
    if (program->interpreter[0])
        return judge_linker_at(program->interpreter, &program->glibc_minor);
    return is_linker ? judge_linker(fd, &program->glibc_minor) : PROGRAM_STATIC;
}

int program_file_open(int directory, const char *path)
{
    /* Merely opening a device or a pipe can have effects. */
    raw_stat status = {0};
    const long error = RAW_SYSCALL(CALL_FSTATAT, directory, path, &status, 0);
    if (error < 0 || !S_ISREG(status.st_mode))
        return error < 0 ? (int)error : -EACCES;
    return (int)RAW_SYSCALL(SYS_openat, directory, path,
                            O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

void program_file_close(const int *fd)
{
    if (*fd >= 0)
        RAW_SYSCALL(SYS_close, *fd);
}

int program_file_read(int fd, struct program_file *program)
{
    char start[SELFMAG];
    const long size = read_at(fd, start, sizeof start, 0);
    if (size < 0)
        return (int)size;
    *program = (struct program_file){.kind = PROGRAM_UNKNOWN};
    if (memcmp(start, ELFMAG, SELFMAG) == 0) {
        program->kind = read_elf(fd, program);
    } else if (memcmp(start, "#!", 2) == 0) {
        program->kind = PROGRAM_SCRIPT;
        read_at(fd, program->interpreter, PROGRAM_LINE_MAX - 2, 2);
        *strchrnul(program->interpreter, '\n') = '\0';
    }
    return 0;
}

void program_file_take_interpreter(const struct program_file *program, char path[PROGRAM_LINE_MAX])
{
    const char *const name = program->interpreter + strspn(program->interpreter, " \t");
    const size_t length = strcspn(name, " \t");
    if (length > 0)
        *(char *)mempcpy(path, name, length) = '\0';
    else
        memcpy(path, _PATH_BSHELL, sizeof _PATH_BSHELL);
}

int program_file_needed_glibc(int fd)
{
    /* Versions that the link editor asks for by name, and the first release sure to have each. */
    static const struct {
        const char *name;
        int minor;
    } features[] = {
        {"GLIBC_ABI_DT_RELR", 36}, {"GLIBC_ABI_DT_X86_64_PLT", 43}, {"GLIBC_ABI_GNU2_TLS", 43}};
    ElfW(Ehdr) header;
    struct program_file library = {0};
    read_at(fd, &header, sizeof header, 0);
    read_segments(fd, &header, &library);
    const uint64_t limit = library.names_offset + library.names_size;
    int newest = OLDEST_GLIBC_MINOR, minor;
    for (uint64_t at = library.names_offset;
         (minor = next_number(fd, &at, limit, "GLIBC_2.")) >= 0;)
        newest = MAXIMUM(newest, minor);
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (search(fd, library.names_offset, library.names_size, features[i].name,
                   strlen(features[i].name)))
            newest = MAXIMUM(newest, features[i].minor);
    return newest;
}

/* The link editor lets a name share the end of a longer one, so only its end is certain. */
bool program_file_has_symbol(int fd, const struct program_file *program, const char *name)
{
    return search(fd, program->names_offset, program->names_size, name, strlen(name) + 1) != 0;
}

const char *program_file_privileges(const char *path)
{
    raw_stat status = {0};
    RAW_SYSCALL(CALL_FSTATAT, AT_FDCWD, path, &status, 0);
    if (status.st_mode & S_ISUID)
        return "is setuid";
    if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP))
        return "is setgid";
    /* They give root nothing new. */
    const bool capable =
        getuid() != 0 && RAW_SYSCALL(SYS_getxattr, path, "security.capability", NULL, 0) > 0;
    return capable ? "has file capabilities" : NULL;
}
