#include "collector/store/kernel_names.h"

#include "collector/base/access.h"
#include "collector/gather/sample.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 128, WANTED_MAX = 1 << 15, READ_BYTES = 16 << 10 };

static const char unnamed[] = "[kernel]";

struct wanted {
    frame_t frame;
    frame_t start; /* of the nearest function below it, and above the last that is wanted; or 0 */
    int32_t text;
    char name[NAME_BYTES];
};

static size_t count_of(const struct buffer *list)
{
    return BUFFER_COUNT(list, struct wanted);
}

/* The first that is not below a frame. */
static size_t search(const struct buffer *list, frame_t frame)
{
    size_t low = 0;
    for (size_t high = count_of(list); low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (((const struct wanted *)list->data)[middle].frame < frame)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Null if it is not there. */
static struct wanted *find(const struct buffer *list, frame_t frame)
{
    const size_t index = search(list, frame);
    struct wanted *const found =
        index < count_of(list) ? (struct wanted *)list->data + index : NULL;
    return found && found->frame == frame ? found : NULL;
}

/* Kept in order as it grows, since qsort may call the host's malloc. */
static void want(struct buffer *list, frame_t frame)
{
    const size_t index = search(list, frame), count = count_of(list);
    if (find(list, frame) || count == WANTED_MAX || !buffer_extend(list, sizeof(struct wanted)))
        return;
    struct wanted *const place = (struct wanted *)list->data + index;
    memmove(place + 1, place, (count - index) * sizeof *place);
    *place = (struct wanted){.frame = frame};
}

/* "ffffffff81000000 T name", and perhaps a module's name after a tab. Returns whether it is a
 * function with an address: one who may not see those gets zeros. */
static bool take_line(struct buffer *list, const char *line)
{
    char *rest;
    const uint64_t address = strtoull(line, &rest, 16);
    if (address == 0 || strnlen(rest, 4) < 4 || !strchr("tTwW", rest[1]))
        return false;
    const frame_t start = frame_in_kernel(address);
    const size_t index = search(list, start);
    struct wanted *const wanted =
        index < count_of(list) ? (struct wanted *)list->data + index : NULL;
    if (wanted && start > wanted->start) {
        wanted->start = start;
        (void)snprintf(wanted->name, sizeof wanted->name, "%.*s", (int)strcspn(rest + 3, "\t."),
                       rest + 3);
    }
    return true;
}

static bool read_symbols(int proc, struct buffer *list)
{
    CLEANUP(close_fd) const int fd = access_open(proc, "kallsyms", O_RDONLY | O_CLOEXEC);
    char text[READ_BYTES];
    bool any = false;
    size_t size = 0;
    for (ssize_t got; fd >= 0 && (got = read(fd, text + size, sizeof text - size)) > 0;) {
        char *line = text;
        size += (size_t)got;
        for (char *end; (end = memchr(line, '\n', size - (size_t)(line - text))); line = end + 1) {
            *end = '\0';
            any |= take_line(list, line);
        }
        size -= (size_t)(line - text);
        memmove(text, line, size);
    }
    return any;
}

static void add_texts(struct buffer *list, int32_t unnamed_text, struct snapshot *snapshot)
{
    struct wanted *const wanted = list->data;
    int32_t text = unnamed_text;
    for (size_t i = 0; i < count_of(list); i++) {
        char frame[NAME_BYTES + sizeof unnamed + 4];
        (void)snprintf(frame, sizeof frame, "%s\n%s\n0", wanted[i].name, unnamed);
        if (wanted[i].start != 0)
            text = snapshot_add_text(snapshot, frame);
        wanted[i].text = text < 0 ? unnamed_text : text;
    }
}

/* Without names, one frame says as much as many. */
static void keep_outermost(struct snapshot *snapshot)
{
    const struct snapshot_node *const nodes = snapshot->nodes.data;
    struct snapshot_sample *const samples = snapshot->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        for (int32_t *node = &samples[i].node;
             nodes[*node].caller != SNAPSHOT_NO_NODE &&
             frame_is_in_kernel(nodes[nodes[*node].caller].frame);)
            *node = nodes[*node].caller;
}

void kernel_names_apply(int proc, struct snapshot *snapshot)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    struct snapshot_node *const nodes = snapshot->nodes.data;
    const size_t count = BUFFER_COUNT(&snapshot->nodes, struct snapshot_node);
    for (size_t i = 0; i < count; i++)
        if (frame_is_in_kernel(nodes[i].frame) && nodes[i].frame != KERNEL_FRAME_FLAG)
            want(&list, nodes[i].frame);
    if (list.size > 0 && !read_symbols(proc, &list)) {
        keep_outermost(snapshot);
        snapshot_add_comment(snapshot,
                             "the kernel's frames have no names: reading those needs root, "
                             "CAP_SYSLOG or kernel.kptr_restrict at 0");
    }
    const int32_t added = snapshot_add_text(snapshot, unnamed), unnamed_text = MAXIMUM(added, 0);
    add_texts(&list, unnamed_text, snapshot);
    for (size_t i = 0; i < count; i++) {
        if (!frame_is_in_kernel(nodes[i].frame))
            continue;
        const struct wanted *const wanted = find(&list, nodes[i].frame);
        nodes[i].frame = frame_make(FRAME_TEXT, (uint64_t)(wanted ? wanted->text : unnamed_text));
    }
}
