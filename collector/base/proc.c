#include "collector/base/proc.h"

#include "collector/base/access.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { READ_BYTES = 4096, FILE_BYTES_MAX = 64 << 20 };

typedef ssize_t reader(int fd, void *bytes, size_t size, off_t offset);

static reader *choose_reader(const char *path)
{
    static const char *const checking[] = {"stat", "syscall", "stack", "wchan", "io"};
    static const char *const waiting[] = {"maps", "cmdline", "environ"};
    for (size_t i = 0; i < COUNT_OF(checking); i++)
        if (strcmp(basename(path), checking[i]) == 0)
            return access_read;
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        if (strcmp(basename(path), waiting[i]) == 0)
            return access_read_file;
    return pread;
}

static int read_whole(int fd, reader *read_part, struct buffer *text)
{
    for (text->size = 0; text->size < FILE_BYTES_MAX;) {
        const off_t offset = (off_t)text->size;
        char *const room = buffer_extend(text, READ_BYTES);
        if (!room)
            return -ENOMEM;
        const ssize_t got = read_part(fd, room, READ_BYTES, offset);
        text->size -= READ_BYTES - (size_t)MAXIMUM(got, 0);
        if (got <= 0)
            return got < 0 ? -errno : 0;
    }
    return -EFBIG;
}

int proc_read(int proc, struct buffer *text, const char *path_format, ...)
{
    char path[96];
    va_list arguments;
    va_start(arguments, path_format);
    (void)vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    CLEANUP(close_fd) const int fd = access_open(proc, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : read_whole(fd, choose_reader(path), text);
}

int proc_read_again(int fd, struct buffer *text)
{
    return read_whole(fd, access_read_file, text);
}

pid_t proc_read_process_id(int proc, struct buffer *text, pid_t tid)
{
    const char *const field =
        proc_read(proc, text, "%d/status", tid) == 0 ? proc_field(text->data, "Tgid") : NULL;
    return field ? (pid_t)strtol(field, NULL, 10) : 0;
}

uint64_t proc_boot_number(void)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    return proc_read(AT_FDCWD, &text, "/proc/sys/kernel/random/boot_id") == 0
               ? hash_bytes(text.data, text.size)
               : 0;
}

uint64_t proc_stat_field(const char *text, int number)
{
    const char *at = strrchr(text, ')'); /* which ends the second field, the name */
    for (int i = 2; at && i < number; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

static bool read_number(char **cursor, int base, char separator, uint64_t *number)
{
    char *end;
    *number = strtoull(*cursor, &end, base);
    if (end == *cursor || (*end != separator && *end != '\0'))
        return false;
    *cursor = end + (*end != '\0');
    return true;
}

static bool parse_mapping(char *line, struct mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    uint64_t device;
    if (!read_number(&line, 16, '-', &mapping->start) ||
        !read_number(&line, 16, ' ', &mapping->limit) || strnlen(line, 5) < 5)
        return false;
    mapping->readable = line[0] == 'r';
    mapping->executable = line[2] == 'x';
    line += 5;
    if (!read_number(&line, 16, ' ', &mapping->offset) || !read_number(&line, 16, ':', &device) ||
        !read_number(&line, 16, ' ', &device) || !read_number(&line, 10, ' ', &mapping->inode))
        return false;
    line += strspn(line, " ");
    const size_t length = strlen(line);
    if (length >= sizeof deleted && strcmp(line + length - strlen(deleted), deleted) == 0)
        line[length - strlen(deleted)] = '\0';
    mapping->path = line;
    return mapping->start < mapping->limit;
}

bool proc_next_mapping(char **cursor, struct mapping *mapping)
{
    while (*cursor)
        if (parse_mapping(strsep(cursor, "\n"), mapping))
            return true;
    return false;
}

const char *proc_field(const char *text, const char *name)
{
    const size_t length = strlen(name);
    for (const char *line = text; *line; line = strchrnul(line, '\n'), line += *line != '\0')
        if (strncmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    return NULL;
}

int proc_list_ids(int proc, const char *path, struct buffer *ids)
{
    CLEANUP(close_fd) const int fd = access_open(proc, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ids->size = 0;
    struct dirent64 entries[16];
    ssize_t (*const list)(int, void *, size_t) =
        strcmp(path, ".") == 0 ? access_list_processes : getdents64;
    for (ssize_t got; (got = list(fd, entries, sizeof entries)) != 0;) {
        if (got < 0)
            return -errno;
        for (ssize_t offset = 0; offset < got;) {
            const struct dirent64 *const entry = (const void *)((const char *)entries + offset);
            const pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
            if (id > 0 && buffer_append(ids, &id, sizeof id) < 0)
                return -ENOMEM;
            offset += entry->d_reclen;
        }
    }
    return 0;
}

bool proc_may_be_filtered(int proc)
{
    CLEANUP(buffer_free) struct buffer status = {0};
    if (proc_read(proc, &status, "thread-self/status") < 0)
        return true;
    const char *const mode = proc_field(status.data, "Seccomp");
    return mode && *mode != '0';
}

size_t process_read(struct process_memory memory, uint64_t address, void *bytes, size_t size)
{
    address += memory.shift;
    const ssize_t got = memory.tid != 0 ? access_read_memory(memory.tid, address, bytes, size)
                                        : access_read_file(memory.fd, bytes, size, (off_t)address);
    return got > 0 ? (size_t)got : 0;
}
