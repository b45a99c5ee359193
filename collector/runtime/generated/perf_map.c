#include "collector/runtime/generated/perf_map.h"

#include "collector/base/access.h"
#include "collector/runtime/generated/sample_time.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { CHUNK_BYTES = 64 << 10, CHUNKS_AT_ONCE = 512, HEX_DIGITS_MAX = 16 };

/* Newer kernels may stamp a file with the fine clock, which is ahead of the coarse one. */
enum { FILE_TIME_LEAD_NS = 10 * MILLISECOND_NS };

static bool is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\r';
}

/* These two stop at the line's newline, at the latest. */
static const char *skip_blanks(const char *text)
{
    while (is_blank(*text))
        text++;
    return text;
}

static const char *read_number(const char *text, uint64_t *number)
{
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X'))
        text += 2;
    const char *const first = text;
    for (*number = 0; text - first < HEX_DIGITS_MAX; text++) {
        const unsigned decimal = (unsigned)(*text - '0'), letter = (unsigned)((*text | 0x20) - 'a');
        if (decimal > 9 && letter > 5)
            break;
        *number = *number << 4 | (decimal <= 9 ? decimal : letter + 10);
    }
    return text > first && is_blank(*text) ? skip_blanks(text) : NULL;
}

static void parse_line(const char *line, const char *end, struct code_map *map,
                       struct time_span began)
{
    struct code_range range = {.began = began};
    const char *name = read_number(skip_blanks(line), &range.start);
    name = name ? read_number(name, &range.size) : NULL;
    while (name && end > name && is_blank(end[-1]))
        end--;
    if (name && end > name)
        code_map_add(map, &range, name, (size_t)(end - name));
}

size_t perf_map_parse(const char *text, size_t size, struct code_map *map, struct time_span began,
                      struct time_span last_began)
{
    size_t used = 0;
    for (const char *end; used < size && (end = memchr(text + used, '\n', size - used));) {
        const char *const line = text + used;
        used = (size_t)(end + 1 - text);
        parse_line(line, end, map, used == size ? last_began : began);
    }
    return used;
}

static uint64_t hash_tail(int fd, uint64_t offset)
{
    char tail[PERF_MAP_TAIL_BYTES];
    const size_t size = MINIMUM(offset, sizeof tail);
    const ssize_t got = access_read_file(fd, tail, size, (off_t)(offset - size));
    return hash_bytes(tail, (size_t)MAXIMUM(got, 0));
}

/* Anyone can put a file, or a link to one of this user's, in /tmp. A file that was accepted before
 * the process changed its user is still its own. */
static int open_trusted(struct perf_map *file, struct file_identity *identity)
{
    CLEANUP(access_close)
    int fd = access_open(file->directory, file->path,
                         O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    file->refused = fd < 0 || access_stat_file(fd, &status) < 0 ||
                    !file_identity_read(fd, identity) || status.st_nlink > 1 ||
                    (status.st_uid != file->user &&
                     (status.st_uid != file->owner || identity->inode != file->seen.inode));
    if (file->refused)
        return -1;
    file->owner = status.st_uid;
    return take_fd(&fd);
}

bool perf_map_exists(struct perf_map *file)
{
    struct file_identity identity;
    CLEANUP(access_close) const int fd = open_trusted(file, &identity);
    return fd >= 0 && identity.modified_ns >= file->born_unix_ns;
}

/* The two clocks must be read within one tick. */
static int64_t to_sample_time(int64_t unix_ns)
{
    int64_t now_ns, age_ns;
    do {
        now_ns = sample_time_ns();
        age_ns = clock_ns(CLOCK_REALTIME_COARSE) - unix_ns;
    } while (now_ns != sample_time_ns());
    return now_ns - MAXIMUM(age_ns, 0);
}

/* Returns whether it came to the end. The file's time dates its last line, and bounds the rest. A
 * rewritten file may have had other contents meanwhile, so its time only bounds that line too. */
static bool read_lines(struct perf_map *file, int fd, const struct file_identity *identity,
                       struct code_map *map, int64_t since_ns)
{
    static char chunk[CHUNK_BYTES];
    const bool rewritten = file->offset == 0 && file->seen.inode != 0;
    const int64_t written_ns = MAXIMUM(to_sample_time(identity->modified_ns), since_ns);
    const struct time_span began = {since_ns, written_ns + 1};
    const struct time_span last_began = {MAXIMUM(written_ns - FILE_TIME_LEAD_NS, since_ns),
                                         began.latest_ns};

    for (int i = 0; i < CHUNKS_AT_ONCE; i++) {
        const uint64_t left = (uint64_t)identity->size - file->offset;
        const ssize_t got =
            access_read_file(fd, chunk, MINIMUM(left, sizeof chunk), (off_t)file->offset);
        if (got <= 0)
            return true;
        const bool last = (uint64_t)got == left;
        const char *const end = memchr(chunk, '\n', (size_t)got);
        if (!end && last)
            return true;
        if (!end)
            file->offset += (uint64_t)got;
        else if (file->skipping)
            file->offset += (uint64_t)(end + 1 - chunk);
        else
            file->offset += perf_map_parse(chunk, (size_t)got, map, began,
                                           last && !rewritten ? last_began : began);
        file->skipping = !end;
    }
    return false;
}

void perf_map_follow(struct perf_map *file, struct code_map *map, int64_t since_ns)
{
    struct stat status;
    file->refused = false;
    if (access_stat(file->directory, file->path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (status.st_ino == file->seen.inode && status.st_size == file->seen.size &&
         timespec_ns(status.st_mtim) == file->seen.modified_ns && !file->behind))
        return;
    struct file_identity now;
    CLEANUP(access_close) const int fd = open_trusted(file, &now);
    if (fd < 0)
        return;
    const bool grown =
        now.inode == file->seen.inode &&
        (now.size > file->seen.size || (file->behind && now.size == file->seen.size));
    if (!grown || hash_tail(fd, file->offset) != file->tail_hash) {
        file->offset = now.modified_ns < file->born_unix_ns ? (uint64_t)now.size : 0;
        file->skipping = false;
    }
    file->behind = !read_lines(file, fd, &now, map, since_ns);
    file->tail_hash = hash_tail(fd, file->offset);
    file->seen = now;
}
