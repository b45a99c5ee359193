#include "collector/embedded/members.h"

#include "collector/embedded/agent.h"
#include "collector/embedded/intake.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>

enum {
    STRANGERS_MAX = 64,     /* connections that have not yet said hello */
    MESSAGES_PER_TURN = 32, /* so that no member crowds out the others */
    NOTES_PER_FLUSH = 4,
    SPARE_FDS = 24, /* left for scrapers and files */
};

#define TOTAL_MAX (UINT64_C(1) << 62) /* where a sum of counters stops, so that it never wraps */
#define HELLO_WAIT_NS (5 * SECOND_NS)
#define TURNED_AWAY_NOTED_NS (60 * SECOND_NS)

struct member {
    bool connected;
    bool admitted;
    bool leaving;
    bool offered;
    bool overdue; /* it missed a flush, and is not waited for until it answers */
    int fd;
    uid_t connected_uid;
    int64_t connected_ns;
    struct intake intake;
    uint32_t notes;
    uint32_t asked_round;
    uint32_t flushed_round;
    struct counters gauges;
};

static struct {
    int listener;
    struct member *table;
    uint32_t limit;
    struct counters totals;
    struct ledger ledger;
    struct member *heir;
    bool lead_taken;
    int64_t turned_away_ns;
    struct message message;
} members = {.listener = -1};

#define FOR_EACH_MEMBER(each)                                                                      \
    for (struct member *each = members.table; each && each < members.table + members.limit; each++)

int members_open(int listener)
{
    members.listener = listener;
    members.table = pages_allocate(MEMBERS_MAX * sizeof *members.table);
    if (!members.table || ledger_open(&members.ledger) < 0)
        return -ENOMEM;
    /* A member may change its user after it has connected. */
    setsockopt(listener, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    /* Listening again makes members see our credentials, and not our predecessor's. */
    listen(listener, SOMAXCONN);
    return agent_watch(listener, EPOLL_CTL_ADD, EPOLLIN | EPOLLET, EVENT_FAMILY);
}

static void forget(struct member *member)
{
    intake_close(&member->intake);
    if (members.heir == member)
        members.heir = NULL;
    *member = (struct member){0};
}

static void drop(struct member *member)
{
    close(member->fd);
    forget(member);
    while (members.limit > 0 && !members.table[members.limit - 1].connected)
        members.limit--;
}

static void refuse(struct member *member)
{
    agent.gatherer.counters.values[COUNTER_MEMBERS_REFUSED]++;
    if (member->admitted)
        sink_note(&agent.gatherer.sink, PROFILE_CPU,
                  "process %d was dropped: it broke the family's protocol",
                  member->intake.peer.pid);
    drop(member);
}

void members_close(bool forked)
{
    FOR_EACH_MEMBER (member) {
        if (member->connected && !forked)
            close(member->fd);
        forget(member);
    }
    if (members.listener >= 0 && !forked) {
        agent_watch(members.listener, EPOLL_CTL_DEL, 0, 0);
        close(members.listener);
    }
    pages_free(members.table, MEMBERS_MAX * sizeof *members.table);
    ledger_close(&members.ledger);
    members.table = NULL;
    members.listener = -1;
    members.limit = 0;
    members.totals = (struct counters){0};
    members.lead_taken = false;
    members.turned_away_ns = 0;
}

static void send_to(struct member *member, const struct message *message)
{
    /* One that has gone is dropped when its last words have been read. */
    if (wire_send(member->fd, message, wire_size((enum message_type)message->type), NULL, 0) ==
        -EAGAIN)
        drop(member);
}

static void send_demand(struct member *member)
{
    members.message.type = MESSAGE_DEMAND;
    members.message.demand = agent.gatherer.demand;
    send_to(member, &members.message);
}

/* gVisor answers SO_PEERCRED with the asker's own pid, even for a socket that has no peer. */
static bool peer_pids_are_unknown(void)
{
    CLEANUP(close_fd) const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid != 0;
}

static bool admit(struct member *member, const struct message *hello)
{
    const uint64_t difference = (hello->hello.secret[0] ^ agent.key.secret[0]) |
                                (hello->hello.secret[1] ^ agent.key.secret[1]);
    if (hello->type != MESSAGE_HELLO || difference != 0 || hello->hello.version != wire_version())
        return false;
    if (member->intake.peer.pid == getpid() && hello->hello.pid > 0 && peer_pids_are_unknown())
        member->intake.peer.pid = (pid_t)hello->hello.pid;
    /* After exec, the same process comes again. Its former self's last words come first. */
    FOR_EACH_MEMBER (other)
        if (other->admitted && other->intake.peer.pid == member->intake.peer.pid)
            members_read((uint32_t)(other - members.table));
    member->admitted = true;
    member->intake.account = ledger_acquire(&members.ledger, member->intake.peer.pid);
    agent.gatherer.counters.values[COUNTER_MEMBERS_JOINED]++;
    send_demand(member);
    return true;
}

/* These are counted from the samples that are believed. */
static bool counts_cpu_time(enum counter counter)
{
    return counter == COUNTER_SAMPLED_NS || counter == COUNTER_UNSAMPLED_NS ||
           counter == COUNTER_LOST_NS;
}

static void take_report(struct member *member, const struct message *message)
{
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        const uint64_t value = message->report.counters.values[i];
        if (counter_descriptions[i].leader_only || counts_cpu_time(i))
            continue;
        if (counter_descriptions[i].gauge)
            member->gauges.values[i] = MINIMUM(value, (uint64_t)UINT32_MAX);
        else
            members.totals.values[i] += MINIMUM(value, TOTAL_MAX - members.totals.values[i]);
    }
    member->leaving = message->report.leaving;
    member->flushed_round = message->report.round;
    if (member->overdue && member->flushed_round == member->asked_round) {
        member->overdue = false;
        send_demand(member);
    }
}

static bool take_message(struct member *member, const struct message *message, size_t size, int *fd)
{
    if (!member->admitted)
        return admit(member, message);
    switch (message->type) {
    case MESSAGE_MODULE:
        return intake_module(&member->intake, message, fd);
    case MESSAGE_UNMAPPED:
        intake_unmapped(&member->intake, message->unmapped);
        return true;
    case MESSAGE_SAMPLES:
        return intake_samples(&member->intake, message, size);
    case MESSAGE_NOTE:
        if (member->notes++ < NOTES_PER_FLUSH * PROFILE_KIND_COUNT)
            requests_note_from(&agent.requests, (enum profile_kind)message->note.kind,
                               member->intake.peer.pid, message->note.text.text);
        return true;
    case MESSAGE_REPORT:
        take_report(member, message);
        return true;
    case MESSAGE_TAKEN_OVER:
        members.lead_taken |= member == members.heir;
        return member->offered;
    default:
        return false;
    }
}

void members_read(uint32_t index)
{
    struct member *const member = &members.table[index];
    for (int i = 0; i < MESSAGES_PER_TURN && index < members.limit && member->connected; i++) {
        int fds[MESSAGE_FDS_MAX] = {-1, -1};
        uid_t sender = member->connected_uid;
        const ssize_t size =
            wire_receive(member->fd, &members.message, member->admitted ? fds : NULL, &sender);
        /* A message has its sender's real user, and a connection the effective one. */
        if (size > 0)
            member->intake.peer.uid =
                sender == getuid() && member->connected_uid == geteuid() ? geteuid() : sender;
        const bool good = size > 0 && take_message(member, &members.message, (size_t)size, &fds[0]);
        close_fd(&fds[0]);
        close_fd(&fds[1]);
        if (size == -EAGAIN)
            return;
        if (size == 0 && member->admitted && !member->leaving)
            sink_note(&agent.gatherer.sink, PROFILE_CPU,
                      "process %d ended abruptly; its last second may be missing",
                      member->intake.peer.pid);
        if (size == 0)
            drop(member);
        else if (!good)
            refuse(member);
    }
}

/* When strangers crowd in, the one that has kept silent longest goes. */
static struct member *make_room(void)
{
    struct member *oldest = NULL, *vacant = NULL;
    uint32_t strangers = 0;
    FOR_EACH_MEMBER (member) {
        if (!member->connected && !vacant)
            vacant = member;
        if (!member->connected || member->admitted)
            continue;
        strangers++;
        if (!oldest || member->connected_ns < oldest->connected_ns)
            oldest = member;
    }
    if (strangers >= STRANGERS_MAX) {
        refuse(oldest);
        vacant = oldest;
    }
    if (!vacant && members.limit < MEMBERS_MAX)
        vacant = &members.table[members.limit];
    return vacant;
}

static void connect_member(int fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct member *const member = (rlim_t)fd + SPARE_FDS < limit.rlim_cur ? make_room() : NULL;
    const uint32_t index = member ? (uint32_t)(member - members.table) : 0;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (!member || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        agent_watch(fd, EPOLL_CTL_ADD, EPOLLIN, EVENT_MEMBER + index) < 0) {
        agent.gatherer.counters.values[COUNTER_MEMBERS_REFUSED]++;
        members.turned_away_ns = monotonic_ns();
        close(fd);
        return;
    }
    *member = (struct member){.connected = true,
                              .fd = fd,
                              .connected_uid = peer.uid,
                              .connected_ns = monotonic_ns(),
                              .intake = {peer, &members.ledger, &members.totals}};
    members.limit = MAXIMUM(members.limit, index + 1);
    members_read(index);
}

void members_accept(void)
{
    for (int i = 0; i < MEMBERS_MAX; i++) {
        const int fd = accept4(members.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return;
        connect_member(fd);
    }
}

void members_expire(int64_t now_ns)
{
    ledger_maintain(&members.ledger, now_ns);
    FOR_EACH_MEMBER (member)
        if (member->connected && !member->admitted && now_ns - member->connected_ns > HELLO_WAIT_NS)
            refuse(member);
}

void members_tell(const struct message *message)
{
    FOR_EACH_MEMBER (member)
        if (member->admitted && !(member->overdue && message->type == MESSAGE_DEMAND))
            send_to(member, message);
}

void members_flush(const struct flush *flush)
{
    members_accept();
    FOR_EACH_MEMBER (member) {
        if (!member->admitted || member->overdue)
            continue;
        member->asked_round = flush->round;
        member->notes = 0;
        members.message.type = MESSAGE_FLUSH;
        members.message.flush = *flush;
        send_to(member, &members.message);
    }
}

bool members_have_flushed(void)
{
    FOR_EACH_MEMBER (member)
        if (member->admitted && !member->overdue && member->flushed_round != member->asked_round)
            return false;
    return true;
}

static void note_all(const struct flush *flush, const char *format, int number)
{
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        if (flush->kinds & 1U << kind)
            sink_note(&agent.gatherer.sink, kind, format, number);
}

void members_end_flush(const struct flush *flush)
{
    FOR_EACH_MEMBER (member) {
        member->overdue = member->admitted && member->flushed_round != member->asked_round;
        if (member->overdue)
            note_all(flush,
                     "process %d did not answer, and may be stopped; its samples are missing",
                     member->intake.peer.pid);
    }
    if (members.turned_away_ns > 0 &&
        monotonic_ns() - members.turned_away_ns < TURNED_AWAY_NOTED_NS)
        note_all(flush,
                 "some processes are missing: a family is limited to %d, and by the leader's "
                 "limit on descriptors",
                 MEMBERS_MAX);
}

/* One of our own user's before any other; then the eldest. */
static bool is_better_heir(const struct member *member, const struct member *other)
{
    const bool same_user = member->intake.peer.uid == geteuid();
    if (!other || same_user != (other->intake.peer.uid == geteuid()))
        return !other || same_user;
    return member->connected_ns < other->connected_ns;
}

bool members_offer_lead(int port)
{
    /* An heir that is late must find that it can no longer accept, or there would be two. */
    if (members.heir) {
        shutdown(members.heir->fd, SHUT_RD);
        members_read((uint32_t)(members.heir - members.table));
        if (members.lead_taken)
            return true;
    }
    members.heir = NULL;
    FOR_EACH_MEMBER (member)
        if (member->admitted && !member->leaving && !member->overdue && !member->offered &&
            is_better_heir(member, members.heir))
            members.heir = member;
    if (!members.heir)
        return false;
    members.heir->offered = true;
    members.message.type = MESSAGE_TAKE_OVER;
    members.message.address = agent.settings.listen;
    const int fds[] = {port, members.listener};
    if (wire_send(members.heir->fd, &members.message, wire_size(MESSAGE_TAKE_OVER), fds, 2) < 0)
        members.heir = NULL;
    return true;
}

enum offer members_offer(void)
{
    if (members.lead_taken)
        return OFFER_TAKEN;
    return members.heir ? OFFER_OPEN : OFFER_NONE;
}

void members_add_counters(struct counters *counters)
{
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        counters->values[i] += members.totals.values[i];
        FOR_EACH_MEMBER (member)
            counters->values[i] += member->gauges.values[i];
    }
}
