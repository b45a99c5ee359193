#include "collector/embedded/outbox.h"

#include "collector/base/clock.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/safe_file.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

enum {
    OUTBOX_BYTES_MAX = 2 << 20,
    LIVE_OUTBOX_BYTES_MAX = 64 << 20, /* a heap's live values are sent all at once */
    OUTBOX_KEPT_BYTES = 64 << 10,
    BACKLOG_AGE_NS = SECOND_NS, /* of a sample that has had to wait for a leader */
    BACKLOG_WAIT_NS = 200 * MILLISECOND_NS,
};

int member_send_message(struct member *member, const int *fd)
{
    return wire_send(member->link, &member->message,
                     wire_size((enum message_type)member->message.type), fd, fd && *fd >= 0);
}

/* Reads the queued sample at `*offset`, and moves that on. False after the last. */
static bool read_queued(const struct buffer *outbox, size_t *offset, struct sample *sample)
{
    const size_t taken =
        *offset < outbox->size
            ? wire_read_sample((const char *)outbox->data + *offset, outbox->size - *offset, sample)
            : 0;
    *offset += taken;
    return taken > 0;
}

void outbox_drop_live_values(struct member *member)
{
    struct buffer kept = {0};
    struct sample sample;
    for (size_t at = 0; read_queued(&member->outbox, &at, &sample);) {
        if (sample.kind == PROFILE_HEAP && sample.round != 0)
            continue;
        wire_append_sample(&kept, &sample);
    }
    buffer_free(&member->outbox);
    member->outbox = kept;
    member->queued_live = false;
}

static void queue_lost(struct member *member)
{
    static const int64_t none[SAMPLE_VALUES];
    const frame_t frame = frame_marker(MARKER_LOST);
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++) {
        struct sample sample = {
            .kind = kind, .time_ns = monotonic_ns(), .frames = &frame, .frame_count = 1};
        memcpy(sample.values, member->lost[kind], sizeof sample.values);
        if (memcmp(sample.values, none, sizeof none) != 0 &&
            wire_append_sample(&member->outbox, &sample) == 0)
            memset(member->lost[kind], 0, sizeof member->lost[kind]);
    }
    for (uint32_t stream = 0; stream < WALL_STREAM_COUNT; stream++) {
        struct lost_wall *const lost = &member->lost_wall[stream];
        const struct sample sample = {
            .kind = PROFILE_WALL,
            .time_ns = lost->end_ns,
            .stream = stream,
            .values = {lost->total_ns, [WAIT_LENGTH] =
                                           MINIMUM(lost->end_ns - lost->start_ns, WIRE_VALUE_MAX)},
            .frames = &frame,
            .frame_count = 1};
        if (lost->total_ns > 0 && wire_append_sample(&member->outbox, &sample) == 0)
            *lost = (struct lost_wall){0};
    }
}

void outbox_move_to_store(struct member *member)
{
    struct agent *const agent = member->agent;
    queue_lost(member);
    struct sample sample;
    for (size_t at = 0; read_queued(&member->outbox, &at, &sample);) {
        sample.pid = agent->local.target.pid;
        requests_add(&agent->requests, &sample);
    }
    buffer_free(&member->outbox);
}

static void open_module(struct member *member, uint32_t number, bool or_image)
{
    struct address_space *const space = &member->agent->local.target.unwinder.space;
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        if (placements[i].module == number)
            address_space_open(space, &placements[i], or_image);
}

static bool leader_would_take(const struct member *member, int fd)
{
    struct ucred leader = {.uid = (uid_t)-1};
    getsockopt(member->link, SOL_SOCKET, SO_PEERCRED, &leader, &(socklen_t){sizeof leader});
    char directory[16];
    (void)snprintf(directory, sizeof directory, "%d", leader.pid);
    return leader.uid == getuid() || file_is_safe(member->agent->gatherer.proc, directory, fd);
}

/* Tells the leader of a module, unless it knows. */
static int announce(struct member *member, uint32_t number)
{
    struct module *const module = modules_get(&member->agent->modules, number);
    const size_t known = BUFFER_COUNT(&member->announced, uint64_t);
    if (!module || (number >= known &&
                    !buffer_extend(&member->announced, (number + 1 - known) * sizeof(uint64_t))))
        return 0;
    uint64_t *const serial = (uint64_t *)member->announced.data + number;
    if (*serial == module->info.serial)
        return 0;
    /* A forked child's leader has most of its files, even those that can no longer be opened. */
    open_module(member, number, module->identity.inode == 0);
    member->message.type = MESSAGE_MODULE;
    member->message.module.number = number;
    member->message.module.identity = module->identity;
    member->message.module.info = module->info;
    const int fd = modules_file(&member->agent->modules, module);
    const bool needs_copy = fd >= 0 && !leader_would_take(member, fd);
    CLEANUP(close_fd) const int copy = needs_copy ? safe_file_copy(fd) : -1;
    int error = member_send_message(member, needs_copy ? &copy : &fd);
    if (error == -ETOOMANYREFS)
        error = member_send_message(member, NULL);
    if (error == 0)
        *serial = module->info.serial;
    return error;
}

/* Sends one message's worth from an offset in the outbox, and moves the offset on. */
static int send_samples(struct member *member, size_t *offset)
{
    const char *const first = (const char *)member->outbox.data + *offset;
    const int64_t backlog_ns = monotonic_ns() - BACKLOG_AGE_NS;
    size_t size = 0;
    while (*offset + size < member->outbox.size) {
        struct sample sample;
        const size_t taken =
            wire_read_sample(first + size, member->outbox.size - *offset - size, &sample);
        if (taken == 0)
            member->outbox.size = *offset + size;
        if (taken == 0 || size + taken > sizeof member->message.samples)
            break;
        for (uint32_t i = 0; i < sample.frame_count; i++) {
            const int error = announce(member, frame_module(sample.frames[i]));
            if (error < 0)
                return error;
        }
        member->sent_backlog |= sample.kind == PROFILE_CPU && sample.time_ns < backlog_ns;
        size += taken;
    }
    member->message.type = MESSAGE_SAMPLES;
    memcpy(member->message.samples, first, size);
    const int error =
        wire_send(member->link, &member->message, sizeof member->message.type + size, NULL, 0);
    *offset += error == 0 ? size : 0;
    return error;
}

static int send_report(struct member *member)
{
    const struct counters *const now = &member->agent->gatherer.counters;
    const struct cpu_times *const checked = &member->agent->local.target.balance.checked;
    member->message.type = MESSAGE_REPORT;
    member->message.report.covered_ns = (uint64_t)(checked->exact_ns + checked->own_ns);
    member->message.report.round = member->flushed_round;
    member->message.report.leaving = member->leaving;
    member->message.report.resident_bytes = (uint64_t)member->agent->gatherer.resident_bytes;
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        member->message.report.counters.values[i] =
            now->values[i] - (counter_descriptions[i].gauge ? 0 : member->reported.values[i]);
    const int error = member_send_message(member, NULL);
    if (error == 0) {
        member->reported = *now;
        member->reported_cpu_ns = checked->exact_ns;
        member->reported_resident_bytes = member->agent->gatherer.resident_bytes;
        member->report_is_due = false;
    }
    return error;
}

void outbox_transmit(struct member *member)
{
    if (member->outbox.size < OUTBOX_BYTES_MAX)
        queue_lost(member);
    member->report_is_due |= member->outbox.size > 0;
    size_t sent = 0;
    int error = 0;
    while (error == 0 && sent < member->outbox.size)
        error = send_samples(member, &sent);
    buffer_remove(&member->outbox, 0, sent);
    if (member->outbox.size == 0 && member->outbox.capacity > OUTBOX_KEPT_BYTES)
        buffer_free(&member->outbox);
    if (error == 0 && member->report_is_due)
        error = send_report(member);
    /* Any other failure means that the leader has gone, which reading will show. */
    if (member->blocked != (error == -EAGAIN)) {
        member->blocked = error == -EAGAIN;
        agent_watch(member->agent, member->link, EPOLL_CTL_MOD,
                    EPOLLIN | (member->blocked ? EPOLLOUT : 0), EVENT_LEADER);
    }
}

static void queue_live(struct member *member, const struct sample *sample)
{
    member->queued_live = true;
    if (member->outbox.size < LIVE_OUTBOX_BYTES_MAX &&
        wire_append_sample(&member->outbox, sample) == 0)
        return;
    member->agent->gatherer.sink_refusals++;
    if (member->refused_round == sample->round)
        return;
    member->refused_round = sample->round;
    member_note(member, PROFILE_HEAP, "there was no room to send all of the live blocks");
}

static void lose_wall(struct lost_wall *lost, const struct sample *sample)
{
    const int64_t start_ns = sample->time_ns - sample->values[0];
    lost->start_ns = lost->total_ns > 0 ? MINIMUM(lost->start_ns, start_ns) : start_ns;
    lost->end_ns = MAXIMUM(lost->end_ns, sample->time_ns);
    lost->total_ns += MINIMUM(sample->values[0], WIRE_VALUE_MAX - lost->total_ns);
}

void member_queue(struct member *member, const struct sample *sample)
{
    member->agent->needs_last_call = true;
    if (sample->kind == PROFILE_HEAP && sample->round != 0) {
        queue_live(member, sample);
        return;
    }
    if (member->outbox.size >= OUTBOX_BYTES_MAX / 2 && member->link >= 0 && !member->blocked)
        outbox_transmit(member);
    if (member->outbox.size < OUTBOX_BYTES_MAX && wire_append_sample(&member->outbox, sample) == 0)
        return;
    member->agent->gatherer.counters.values[COUNTER_SAMPLES_LOST]++;
    if (sample->kind == PROFILE_WALL) {
        lose_wall(&member->lost_wall[sample->stream], sample);
        return;
    }
    /* Another stream has the time of those samples as well. */
    if (sample->kind == PROFILE_THREADS ||
        (sample->kind == PROFILE_CPU && sample->stream == CPU_STREAM_FAST))
        return;
    for (size_t i = 0; i < tally_value_count(sample->kind); i++)
        member->lost[sample->kind][i] +=
            MINIMUM(sample->values[i], WIRE_VALUE_MAX - member->lost[sample->kind][i]);
}

void member_note(struct member *member, enum profile_kind kind, const char *text)
{
    member->message.type = MESSAGE_NOTE;
    member->message.note.kind = kind;
    strncpy(member->message.note.text.text, text, sizeof member->message.note.text - 1);
    member->message.note.text.text[sizeof member->message.note.text - 1] = '\0';
    if (member->link >= 0)
        member_send_message(member, NULL);
}

void member_add_kernel_share(struct member *member, const struct kernel_share *share)
{
    member->message.type = MESSAGE_KERNEL_SHARE;
    member->message.kernel_share = *share;
    if (member->link >= 0)
        member_send_message(member, NULL);
}

bool member_is_behind(const struct member *member)
{
    return member->outbox.size > OUTBOX_BYTES_MAX / 4;
}

void outbox_release_files(struct member *member)
{
    uint64_t *const serials = member->announced.data;
    for (uint32_t number = 0; number < BUFFER_COUNT(&member->announced, uint64_t); number++) {
        const struct module *const module = modules_get(&member->agent->modules, number);
        if (serials[number] == 0 || (module && module->mappings > 0))
            continue;
        member->message.type = MESSAGE_UNMAPPED;
        member->message.unmapped = number;
        if (member_send_message(member, NULL) == 0)
            serials[number] = 0;
    }
    modules_abandon_unmapped(&member->agent->modules);
}

bool outbox_is_delivered(const struct member *member)
{
    int unread_bytes;
    return ioctl(member->link, SIOCOUTQ, &unread_bytes) < 0 ||
           (unread_bytes == 0 && !member->blocked);
}

/* The leader checks CPU time against our clock, which goes when we are reaped. After that it
 * has only our parent's total to go by, if that; see allowance.h. */
void outbox_deliver_backlog(struct member *member)
{
    const int64_t deadline_ns = monotonic_ns() + BACKLOG_WAIT_NS;
    while ((member->sent_backlog || member->waits_at_end) && !outbox_is_delivered(member) &&
           monotonic_ns() < deadline_ns) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND_NS}, NULL);
        outbox_transmit(member);
    }
    member->sent_backlog = false;
}
