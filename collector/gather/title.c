#include "collector/gather/title.h"

#include "collector/base/access.h"
#include "collector/gather/target.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { READ_BYTES = 256, YOUNG_INTERVAL_NS = 10 * MILLISECOND_NS, INTERVAL_NS = SECOND_NS };

_Static_assert(sizeof TITLE_LABEL + TITLE_MAX + LABEL_SET_BYTES_MAX + STATE_TEXT_MAX - 2 <=
                   LABELS_TEXT_MAX,
               "the title and the state fit");

/* A word that ends with a colon is a heading, such as the name of PostgreSQL's cluster. */
static bool is_detail(const char *word, size_t length)
{
    return word[length - 1] != ':' &&
           (strchr("-/[(<", word[0]) || strcspn(word, "0123456789") < length);
}

static void shorten(const char *whole, char text[TITLE_MAX])
{
    size_t size = strcspn(whole, " ");
    for (;;) {
        const char *const word = whole + size + strspn(whole + size, " ");
        const size_t length = strcspn(word, " ");
        if (length == 0 || is_detail(word, length))
            break;
        size = (size_t)(word - whole) + length;
    }
    size = MINIMUM(size, (size_t)TITLE_MAX - 1);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)((unsigned char)whole[i] < ' ' ? ' ' : whole[i]);
    text[size] = '\0';
}

/* A title is one string, and is often followed by NULs where the arguments were. */
static bool looks_like_title(const char *arguments, size_t size)
{
    const size_t length = strlen(arguments);
    for (size_t i = length; i < size; i++)
        if (arguments[i] != '\0')
            return false;
    return size > length + 2 || (strchr(arguments, ' ') && arguments[0] != '/');
}

static bool is_only_its_name(const struct target *target, const char *text)
{
    char name[THREAD_NAME_MAX] = "";
    return !strchr(text, ' ') && task_read_name(target_task(target, target->pid), name) == 0 &&
           strncmp(basename(text), name, THREAD_NAME_MAX - 1) == 0;
}

void title_refresh(struct target *target)
{
    struct title *const title = &target->title;
    const int64_t now_ns = monotonic_ns();
    const bool is_young = now_ns - target->opened_ns < INTERVAL_NS;
    if (now_ns - title->read_ns < (is_young ? YOUNG_INTERVAL_NS : INTERVAL_NS))
        return;
    title->read_ns = now_ns;
    const struct address_space *const space = &target->unwinder.space;
    char path[sizeof space->directory + 16], arguments[READ_BYTES + 1] = "";
    (void)snprintf(path, sizeof path, "%s/cmdline", space->directory);
    CLEANUP(close_fd) const int fd = access_open(space->proc, path, O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? 0 : access_read_file(fd, arguments, READ_BYTES, 0);
    if (size <= 0 || !arguments[0])
        return;
    const uint64_t hash = hash_bytes(arguments, strlen(arguments)) | 1;
    title->first_hash = title->first_hash ? title->first_hash : hash;
    title->text[0] = '\0';
    if (hash != title->first_hash || looks_like_title(arguments, (size_t)size))
        shorten(arguments, title->text);
    if (title->text[0] && is_only_its_name(target, title->text))
        title->text[0] = '\0';
}

void title_read_labels(const struct target *target, uint32_t set, char text[LABELS_TEXT_MAX])
{
    char *own = text;
    if (target->title.text[0])
        own = stpcpy(stpcpy(stpcpy(text, TITLE_LABEL), target->title.text), "\n");
    own[0] = '\0';
    if (target->channel)
        channel_read_labels(target->channel, set, own);
    if (own > text && strstr(own - 1, "\n" TITLE_LABEL))
        memmove(text, own, strlen(own) + 1);
}
