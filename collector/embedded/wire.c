#include "collector/embedded/wire.h"

#include "collector/base/settings.h"

#include <errno.h>
#include <string.h>

/* Followed by its frames, its labels and its text, and padded to a whole word. */
struct wire_sample {
    uint16_t kind;
    uint16_t frame_count;
    uint16_t labels_size;
    uint16_t text_size;
    uint64_t round;
    int64_t time_ns;
    uint64_t key;
    int64_t values[SAMPLE_VALUES];
    char thread[THREAD_NAME_MAX];
    struct trace_span span;
};

_Static_assert(sizeof(struct wire_sample) + SAMPLE_FRAMES_MAX * sizeof(frame_t) + LABELS_TEXT_MAX +
                       SAMPLE_TEXT_MAX + 2 * sizeof(uint64_t) <=
                   MESSAGE_BYTES_MAX,
               "any sample fits in a message");

#define SIZE_WITH(member) (sizeof(uint64_t) + sizeof(((struct message *)0)->member))

size_t wire_size(enum message_type type)
{
    static const size_t sizes[MESSAGE_TYPE_COUNT] = {
        [MESSAGE_HELLO] = SIZE_WITH(hello),
        [MESSAGE_MODULE] = SIZE_WITH(module),
        [MESSAGE_NOTE] = SIZE_WITH(note),
        [MESSAGE_REPORT] = SIZE_WITH(report),
        [MESSAGE_DEMAND] = SIZE_WITH(demand),
        [MESSAGE_FLUSH] = SIZE_WITH(flush),
        [MESSAGE_TAKE_OVER] = SIZE_WITH(address),
        [MESSAGE_UNMAPPED] = SIZE_WITH(unmapped),
        [MESSAGE_WAIT_AT_END] = SIZE_WITH(waits_at_end),
        [MESSAGE_KERNEL_SHARE] = SIZE_WITH(kernel_share),
    };
    return MAXIMUM(sizes[type], sizeof(uint64_t));
}

uint64_t wire_version(void)
{
    return (uint64_t)WIRE_VERSION << 48 | (uint64_t)MARKER_COUNT << 32 |
           (wire_size(MESSAGE_REPORT) + wire_size(MESSAGE_MODULE)) << 16 |
           sizeof(struct wire_sample);
}

static bool is_text(const char *text, size_t size)
{
    return memchr(text, '\0', size) != NULL;
}

static bool check_module(const struct message *message)
{
    const struct module_info *const info = &message->module.info;
    return message->module.number >= FRAME_FIRST_MODULE && message->module.number < MODULES_MAX &&
           info->kind <= MODULE_ANONYMOUS && info->build_id_size <= BUILD_ID_MAX &&
           info->start < info->limit && info->limit <= 1ULL << FRAME_OFFSET_BITS &&
           is_text(info->path, sizeof info->path) &&
           is_text(info->started_as, sizeof info->started_as);
}

static bool check_demand(const struct demand *demand)
{
    for (size_t i = 0; i < PROFILE_KIND_COUNT; i++)
        if (demand->hz[i] < 0 || demand->hz[i] > HZ_MAX)
            return false;
    return demand->history <= HISTORY_FOLLOWED && demand->fast_hz >= 0 && demand->fast_hz <= HZ_MAX;
}

static bool check_share(const struct kernel_share *share)
{
    return share->since_ns >= 0 && share->since_ns <= share->until_ns && share->system_ns >= 0 &&
           share->system_ns <= share->total_ns && share->total_ns <= WIRE_VALUE_MAX;
}

bool wire_check(const struct message *message, size_t size)
{
    if (size < sizeof message->type || message->type >= MESSAGE_TYPE_COUNT)
        return false;
    if (message->type == MESSAGE_SAMPLES)
        return size <= sizeof *message;
    if (size != wire_size((enum message_type)message->type))
        return false;
    switch (message->type) {
    case MESSAGE_MODULE:
        return check_module(message);
    case MESSAGE_NOTE:
        return message->note.kind < PROFILE_KIND_COUNT &&
               is_text(message->note.text.text, sizeof message->note.text);
    case MESSAGE_DEMAND:
        return check_demand(&message->demand);
    case MESSAGE_KERNEL_SHARE:
        return check_share(&message->kernel_share);
    case MESSAGE_TAKE_OVER:
        return message->address.size <= sizeof message->address.socket;
    default:
        return true;
    }
}

union control_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

int wire_send(int socket, const struct message *message, size_t size, const int *fds, size_t count)
{
    struct iovec data = {(void *)message, size};
    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    union control_space space = {.bytes = {0}};
    if (count > 0) {
        space.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), fds, count * sizeof *fds);
        header.msg_control = &space;
        header.msg_controllen = CMSG_SPACE(count * sizeof *fds);
    }
    return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static void take_control(const struct cmsghdr *control, int fds[MESSAGE_FDS_MAX], uid_t *sender)
{
    if (control->cmsg_type == SCM_CREDENTIALS && sender)
        *sender = ((const struct ucred *)CMSG_DATA(control))->uid;
    if (control->cmsg_type != SCM_RIGHTS)
        return;
    const int *const received = (const int *)CMSG_DATA(control);
    for (size_t i = 0; CMSG_LEN((i + 1) * sizeof *received) <= control->cmsg_len; i++)
        if (i < MESSAGE_FDS_MAX)
            fds[i] = received[i];
        else
            close(received[i]);
}

static ssize_t receive(int socket, struct msghdr *header, int flags)
{
    flags |= MSG_DONTWAIT | MSG_CMSG_CLOEXEC;
    const ssize_t size = recvmsg(socket, header, flags);
    /* If the peer closed with messages unread, this error comes once, before what it had sent. */
    return size < 0 && errno == ECONNRESET ? recvmsg(socket, header, flags) : size;
}

ssize_t wire_receive(int socket, struct message *message, int fds[MESSAGE_FDS_MAX], uid_t *sender)
{
    union control_space space;
    struct iovec data = {message, sizeof *message};
    struct msghdr header = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = fds ? &space : NULL,
                            .msg_controllen = fds ? sizeof space : 0};
    for (size_t i = 0; fds && i < MESSAGE_FDS_MAX; i++)
        fds[i] = -1;
    const ssize_t size = receive(socket, &header, 0);
    if (size < 0)
        return errno == EAGAIN ? -EAGAIN : 0;
    for (struct cmsghdr *control = fds ? CMSG_FIRSTHDR(&header) : NULL; control;
         control = CMSG_NXTHDR(&header, control))
        take_control(control, fds, sender);
    if (size == 0 || (!(header.msg_flags & MSG_TRUNC) && wire_check(message, (size_t)size)))
        return size;
    return -EBADMSG;
}

int wire_peek(int socket, bool wants_fd, struct wire_preview *preview)
{
    union control_space space;
    char first;
    struct msghdr header = {.msg_iov = &(struct iovec){&first, sizeof first},
                            .msg_iovlen = 1,
                            .msg_control = &space,
                            .msg_controllen = CMSG_SPACE(sizeof(struct ucred)) +
                                              (wants_fd ? CMSG_LEN(sizeof(int)) : 0)};
    const ssize_t size = receive(socket, &header, MSG_PEEK);
    if (size < 0)
        return errno == EAGAIN ? -EAGAIN : 0;
    int fds[MESSAGE_FDS_MAX] = {-1, -1};
    for (struct cmsghdr *control = CMSG_FIRSTHDR(&header); control;
         control = CMSG_NXTHDR(&header, control))
        take_control(control, fds, &preview->sender);
    preview->fd = fds[0];
    preview->has_more = header.msg_flags & MSG_CTRUNC;
    /* An empty message differs from the end by its credentials. */
    return size > 0 || header.msg_controllen > 0 || preview->has_more;
}

int wire_append_sample(struct buffer *buffer, const struct sample *sample)
{
    const size_t frames_size = sample->frame_count * sizeof *sample->frames;
    const size_t labels_size = sample->labels ? strlen(sample->labels) + 1 : 0;
    struct wire_sample *const wire =
        buffer_extend(buffer, ROUND_UP(sizeof *wire + frames_size + labels_size + sample->text_size,
                                       sizeof(uint64_t)));
    if (!wire)
        return -ENOMEM;
    *wire = (struct wire_sample){.kind = (uint16_t)sample->kind,
                                 .frame_count = (uint16_t)sample->frame_count,
                                 .labels_size = (uint16_t)labels_size,
                                 .text_size = (uint16_t)sample->text_size,
                                 .round = sample->round,
                                 .time_ns = sample->time_ns,
                                 .span = sample->span,
                                 .key = sample->key};
    memcpy(wire->values, sample->values, sizeof wire->values);
    memcpy(wire->thread, sample->thread, sizeof wire->thread);
    char *const rest = mempcpy(wire + 1, sample->frames, frames_size);
    if (labels_size > 0)
        memcpy(rest, sample->labels, labels_size);
    if (sample->text_size > 0)
        memcpy(rest + labels_size, sample->text, sample->text_size);
    return 0;
}

static bool check_frames(const struct sample *sample)
{
    for (size_t i = sample_count_kernel_frames(sample); i < sample->frame_count; i++) {
        const uint32_t module = frame_module(sample->frames[i]);
        const uint64_t offset = frame_offset(sample->frames[i]);
        if (module >= MODULES_MAX || (module == FRAME_TEXT && offset >= sample->text_size) ||
            (module == FRAME_MARKER && (offset == MARKER_NONE || offset >= MARKER_COUNT)))
            return false;
    }
    return true;
}

static bool check_values(const struct wire_sample *wire)
{
    const bool is_change = wire->kind == PROFILE_HEAP && round_is_live_change(wire->round);
    for (size_t i = 0; i < SAMPLE_VALUES; i++)
        if (wire->values[i] > WIRE_VALUE_MAX ||
            wire->values[i] < (is_change && i >= 2 ? -WIRE_VALUE_MAX : 0))
            return false;
    const uint64_t round_max = wire->kind == PROFILE_CPU ? CPU_STREAM_FAST : PEAK_ROUND - 1;
    return wire->round <= round_max && wire->time_ns >= 0 && wire->key >> FRAME_OFFSET_BITS == 0;
}

size_t wire_read_sample(const void *bytes, size_t size, struct sample *sample)
{
    const struct wire_sample *const wire = bytes;
    if (size < sizeof *wire || wire->kind >= PROFILE_KIND_COUNT || wire->frame_count == 0 ||
        wire->frame_count > SAMPLE_FRAMES_MAX || wire->labels_size > LABELS_TEXT_MAX ||
        wire->text_size > SAMPLE_TEXT_MAX || !check_values(wire))
        return 0;
    const size_t frames_size = wire->frame_count * sizeof(frame_t);
    const size_t whole = ROUND_UP(sizeof *wire + frames_size + wire->labels_size + wire->text_size,
                                  sizeof(uint64_t));
    if (whole > size)
        return 0;
    const char *const labels = (const char *)(wire + 1) + frames_size;
    const char *const text = labels + wire->labels_size;
    if ((wire->labels_size > 0 && labels[wire->labels_size - 1] != '\0') ||
        (wire->text_size > 0 && text[wire->text_size - 1] != '\0'))
        return 0;
    struct sample read = {.kind = wire->kind,
                          .time_ns = wire->time_ns,
                          .round = (uint32_t)wire->round,
                          .labels = wire->labels_size > 0 ? labels : NULL,
                          .key = wire->key,
                          .span = wire->span,
                          .frames = (const frame_t *)(wire + 1),
                          .frame_count = wire->frame_count,
                          .text = text,
                          .text_size = wire->text_size};
    memcpy(read.values, wire->values, sizeof read.values);
    memcpy(read.thread, wire->thread, sizeof read.thread - 1);
    if (!check_frames(&read))
        return 0;
    *sample = read;
    return whole;
}
