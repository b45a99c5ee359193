#include "collector/embedded/member.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/safe_file.h"
#include "collector/embedded/wire.h"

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
    FIRST_RETRY_NS = 10 * MILLISECOND_NS,
    LAST_RETRY_NS = 2 * SECOND_NS,
    BACKLOG_AGE_NS = SECOND_NS,             /* of a sample that has had to wait for a leader */
    REPORTED_CPU_NS = 100 * MICROSECOND_NS, /* more than the noise in an idle process's time */
    BACKLOG_WAIT_NS = 200 * MILLISECOND_NS,
};

void member_reset(struct member *member, int64_t delay_ns, bool forked)
{
    if (!forked)
        close_fd(&member->link);
    member->link = -1;
    member->outbox.size = member->announced.size = 0;
    heap_report_afresh(&member->agent->local.target.heap);
    member->store = 0;
    memset(member->lost, 0, sizeof member->lost);
    memset(member->lost_wall, 0, sizeof member->lost_wall);
    member->reported = (struct counters){0};
    member->sent_backlog = member->warned = member->leaving = member->report_is_due = false;
    member->next_attempt_ns = monotonic_ns() + delay_ns;
    member->retry_ns = FIRST_RETRY_NS;
    member->agent->needs_last_call = member->waits_at_end;
}

static void retry_later(struct member *member)
{
    member->next_attempt_ns = monotonic_ns() + member->retry_ns;
    member->retry_ns = MINIMUM(member->retry_ns * 2, (int64_t)LAST_RETRY_NS);
}

static void drop_live_values(struct member *member)
{
    struct buffer kept = {0};
    struct sample sample;
    for (size_t at = 0, taken; at < member->outbox.size; at += taken) {
        taken =
            wire_read_sample((char *)member->outbox.data + at, member->outbox.size - at, &sample);
        if (taken == 0)
            break;
        if (sample.kind == PROFILE_HEAP && sample.round != 0)
            continue;
        wire_append_sample(&kept, &sample);
    }
    buffer_free(&member->outbox);
    member->outbox = kept;
    member->queued_live = false;
}

/* A new store must be told of the live blocks again. It is known by its own id, since a leader that
 * executes another program keeps its pid. */
static void note_store(struct member *member, uint32_t store)
{
    if (member->store != 0 && member->store != store)
        heap_change_store(&member->agent->local.target);
    member->store = store;
}

/* The delay before the next attempt keeps growing while connections are short-lived. */
static void disconnect(struct member *member)
{
    close(take_fd(&member->link));
    agent_change_role(member->agent, LOST_LEADER);
    if (member->queued_live)
        drop_live_values(member);
    heap_report_afresh(&member->agent->local.target.heap);
    if (monotonic_ns() - member->joined_ns > LAST_RETRY_NS)
        member->retry_ns = FIRST_RETRY_NS;
    retry_later(member);
}

static int send_message(struct member *member, const int *fd)
{
    return wire_send(member->link, &member->message,
                     wire_size((enum message_type)member->message.type), fd, fd && *fd >= 0);
}

static int join(struct member *member, int link)
{
    struct agent *const agent = member->agent;
    member->link = link;
    member->blocked = false;
    member->announced.size = member->flushed_round = 0;
    member->joined_ns = monotonic_ns();
    member->report_is_due = true;
    member->message.type = MESSAGE_HELLO;
    member->message.hello.version = wire_version();
    member->message.hello.pid = getpid();
    memcpy(member->message.hello.secret, agent->key.secret, sizeof agent->key.secret);
    int error = send_message(member, NULL);
    if (error == 0)
        error = agent_watch(agent, link, EPOLL_CTL_ADD, EPOLLIN, EVENT_LEADER);
    if (error < 0) {
        close(take_fd(&member->link));
        return error;
    }
    agent_change_role(agent, JOINED_LEADER);
    agent->needs_last_call = true;
    return 0;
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

static int lead(struct member *member, int family, int port, struct reason *why)
{
    struct agent *const agent = member->agent;
    const int error = leader_begin(&agent->leader, family, port, why);
    if (error < 0)
        return error;
    queue_lost(member);
    struct sample sample;
    for (size_t at = 0, taken; at < member->outbox.size; at += taken) {
        taken =
            wire_read_sample((char *)member->outbox.data + at, member->outbox.size - at, &sample);
        if (taken == 0)
            break;
        sample.pid = agent->local.target.pid;
        requests_add(&agent->requests, &sample);
    }
    buffer_free(&member->outbox);
    note_store(member, agent->gatherer.demand.store);
    return 0;
}

int member_join_or_lead(struct member *member, bool may_lead, struct reason *why)
{
    struct agent *const agent = member->agent;
    collector_free_inherited(agent);
    const int link = family_connect(&agent->key);
    if (link >= 0) {
        const int error = join(member, link);
        return error < 0 ? explain_errno(why, error, "cannot join the family") : 0;
    }
    const int family = may_lead && link == -ECONNREFUSED ? family_listen(&agent->key) : link;
    if (family < 0)
        return explain_errno(why, family, "cannot reach the family's leader");
    return lead(member, family, -1, why);
}

static void try_to_join(struct member *member)
{
    struct reason why;
    if (member_join_or_lead(member, true, &why) == 0)
        return;
    retry_later(member);
    if (member->retry_ns == LAST_RETRY_NS && !member->warned) {
        struct reason text;
        explain(&text, 0, "process %d is not being profiled: %s", member->agent->local.target.pid,
                why.text);
        agent_say(member->agent, text.text);
        member->warned = true;
    }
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
    int error = send_message(member, needs_copy ? &copy : &fd);
    if (error == -ETOOMANYREFS)
        error = send_message(member, NULL);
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
    const int error = send_message(member, NULL);
    if (error == 0) {
        member->reported = *now;
        member->reported_cpu_ns = checked->exact_ns;
        member->reported_resident_bytes = member->agent->gatherer.resident_bytes;
        member->report_is_due = false;
    }
    return error;
}

static void transmit(struct member *member)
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
        transmit(member);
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
        send_message(member, NULL);
}

void member_add_kernel_share(struct member *member, const struct kernel_share *share)
{
    member->message.type = MESSAGE_KERNEL_SHARE;
    member->message.kernel_share = *share;
    if (member->link >= 0)
        send_message(member, NULL);
}

bool member_is_behind(const struct member *member)
{
    return member->outbox.size > OUTBOX_BYTES_MAX / 4;
}

static void take_over(struct member *member, int fds[MESSAGE_FDS_MAX])
{
    if (member->leaving || fds[1] < 0) {
        disconnect(member);
        return;
    }
    member->agent->settings.listen = member->message.address;
    member->message.type = MESSAGE_TAKEN_OVER;
    /* If it cannot be told, the leader gave up waiting, and may have chosen another. */
    const bool told = send_message(member, NULL) == 0;
    disconnect(member);
    if (!told)
        return;
    struct reason why;
    const int family = take_fd(&fds[1]);
    lead(member, family, take_fd(&fds[0]), &why);
}

static void handle_message(struct member *member, int fds[MESSAGE_FDS_MAX])
{
    struct agent *const agent = member->agent;
    if (member->message.type == MESSAGE_DEMAND) {
        gatherer_set_demand(&agent->gatherer, &member->message.demand);
        note_store(member, agent->gatherer.demand.store);
    } else if (member->message.type == MESSAGE_FLUSH) {
        const struct flush flush = member->message.flush;
        collector_flush(agent, &flush);
        member->flushed_round = flush.round;
        member->report_is_due = true;
    } else if (member->message.type == MESSAGE_TAKE_OVER) {
        take_over(member, fds);
    } else if (member->message.type == MESSAGE_WAIT_AT_END) {
        member->waits_at_end = member->message.waits_at_end != 0;
    } else if (member->message.type == MESSAGE_STOP) {
        member_reset(member, 0, false);
        agent_change_role(agent, STOPPED_PROFILING);
    }
}

void member_read(struct member *member)
{
    while (member->agent->role == ROLE_MEMBER) {
        int fds[MESSAGE_FDS_MAX];
        const ssize_t size = wire_receive(member->link, &member->message, fds, NULL);
        if (size > 0)
            handle_message(member, fds);
        close_fd(&fds[0]);
        close_fd(&fds[1]);
        if (size == -EAGAIN)
            return;
        if (size <= 0)
            disconnect(member);
    }
}

/* Call it when every sample has been sent, and with it each file that the leader needs. */
static void release_files(struct member *member)
{
    uint64_t *const serials = member->announced.data;
    for (uint32_t number = 0; number < BUFFER_COUNT(&member->announced, uint64_t); number++) {
        const struct module *const module = modules_get(&member->agent->modules, number);
        if (serials[number] == 0 || (module && module->mappings > 0))
            continue;
        member->message.type = MESSAGE_UNMAPPED;
        member->message.unmapped = number;
        if (send_message(member, NULL) == 0)
            serials[number] = 0;
    }
    modules_abandon_unmapped(&member->agent->modules);
}

static bool leader_has_read_all(const struct member *member)
{
    int unread_bytes;
    return ioctl(member->link, SIOCOUTQ, &unread_bytes) < 0 ||
           (unread_bytes == 0 && !member->blocked);
}

int64_t member_tick(struct member *member, bool routine)
{
    struct agent *const agent = member->agent;
    if (agent->role == ROLE_UNCONNECTED && monotonic_ns() >= member->next_attempt_ns)
        try_to_join(member);
    if (agent->role != ROLE_MEMBER)
        return agent->role == ROLE_UNCONNECTED ? member->next_attempt_ns : 0;
    /* The process is still here long after it said that it was leaving, so its exec failed. */
    if (routine && member->leaving && monotonic_ns() >= member->next_attempt_ns) {
        member->leaving = false;
        member->report_is_due = true;
    }
    member->report_is_due |=
        member->reported.values[GAUGE_THREADS] != agent->gatherer.counters.values[GAUGE_THREADS] ||
        member->reported_resident_bytes != agent->gatherer.resident_bytes ||
        llabs(agent->local.target.balance.checked.exact_ns - member->reported_cpu_ns) >
            REPORTED_CPU_NS;
    member->sent_backlog = member->sent_backlog && !leader_has_read_all(member);
    transmit(member);
    if (member->outbox.size == 0)
        release_files(member);
    if (routine && member->outbox.size == 0)
        modules_sweep(&agent->modules);
    return NO_DEADLINE;
}

/* The leader checks CPU time against our clock, which goes when we are reaped. After that it
 * has only our parent's total to go by, if that; see allowance.h. */
static void deliver_backlog(struct member *member)
{
    const int64_t deadline_ns = monotonic_ns() + BACKLOG_WAIT_NS;
    while ((member->sent_backlog || member->waits_at_end) && !leader_has_read_all(member) &&
           monotonic_ns() < deadline_ns) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND_NS}, NULL);
        transmit(member);
    }
    member->sent_backlog = false;
}

void member_leave(struct member *member)
{
    struct reason why;
    if (member->agent->role == ROLE_UNCONNECTED &&
        (member->outbox.size > 0 || member->waits_at_end))
        member_join_or_lead(member, false, &why);
    member->leaving = member->report_is_due = true;
    member->next_attempt_ns = monotonic_ns() + LAST_RETRY_NS;
    if (member->agent->role != ROLE_MEMBER)
        return;
    transmit(member);
    deliver_backlog(member);
}
