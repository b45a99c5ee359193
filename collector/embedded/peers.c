/* Accepts, authenticates, reads and closes the members' connections. */
#include "collector/embedded/peers.h"

#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/intake.h"
#include "collector/embedded/peer.h"
#include "collector/embedded/safe_file.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>

enum {
    UNAUTHENTICATED_MAX = 64, /* connections that have not yet sent the secret */
    MESSAGES_PER_TURN = 32,   /* so that no member crowds out the others */
    LAST_TURNS_MAX = 16,      /* for one that has been reaped */
    DISCARDED_MAX = 1024,     /* messages that are read from a connection as it is closed */
    ACCEPTS_PER_DISPOSAL = 32,
    SPARE_FDS = 24, /* left for scrapers and files */
};

#define HELLO_WAIT_NS (5 * SECOND_NS)

int peers_open(struct peers *peers, int listener)
{
    peers->listener = listener;
    peers->table = pages_allocate(MEMBERS_MAX * sizeof *peers->table);
    if (!peers->table || ledger_open(&peers->ledger, peers->agent->gatherer.proc,
                                     &peers->agent->gatherer.family) < 0)
        return -ENOMEM;
    /* A member may change its user after it has connected. */
    setsockopt(listener, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    /* Listening again makes members see our credentials, and not our predecessor's. */
    listen(listener, SOMAXCONN);
    return agent_watch(peers->agent, listener, EPOLL_CTL_ADD, EPOLLIN | EPOLLET, EVENT_FAMILY);
}

static void forget(struct peers *peers, struct peer *peer)
{
    peer_set_resident(peers, peer, 0);
    intake_close(&peer->intake);
    if (peers->successor == peer)
        peers->successor = NULL;
    *peer = (struct peer){0};
}

/* As wire_receive, but -EPERM for a message whose descriptors could keep us waiting. That one stays
 * queued, since reading it would close them. */
static ssize_t receive(struct peers *peers, struct peer *peer, int fds[MESSAGE_FDS_MAX])
{
    struct wire_preview next = {.sender = peer->connected_uid};
    const int found = wire_peek(peer->fd, false, &next);
    if (found <= 0)
        return found;
    /* A message has its sender's real user, and a connection the effective one. */
    peer->intake.sender.uid =
        next.sender == getuid() && peer->connected_uid == geteuid() ? geteuid() : next.sender;
    if (!next.has_more || intake_is_trusted(&peer->intake)) {
        const ssize_t size =
            wire_receive(peer->fd, &peers->message, next.has_more ? fds : NULL, NULL);
        return size == 0 ? -EBADMSG : size;
    }
    if (!peer->authenticated || peer->refused_file >= 0 ||
        !disposal_has_room_for_file(&peers->disposal, next.sender) ||
        wire_peek(peer->fd, true, &next) <= 0)
        return -EPERM;
    if (next.has_more || !file_is_safe(peers->agent->gatherer.proc, "thread-self", next.fd)) {
        peer->refused_file = next.fd;
        return -EPERM;
    }
    fds[0] = next.fd;
    return wire_receive(peer->fd, &peers->message, NULL, NULL);
}

/* Closes a connection here only once nothing is queued on it. */
static void hang_up(struct peers *peers, struct peer *peer)
{
    agent_watch(peers->agent, peer->fd, EPOLL_CTL_DEL, 0, 0);
    shutdown(peer->fd, SHUT_RDWR);
    ssize_t size = 1;
    for (int i = 0; i < DISCARDED_MAX && (size > 0 || size == -EBADMSG); i++) {
        int fds[MESSAGE_FDS_MAX] = {-1, -1};
        size = receive(peers, peer, fds);
        close_fd(&fds[0]);
        close_fd(&fds[1]);
    }
    if (size == 0 || size == -EAGAIN)
        close(peer->fd);
    else
        disposal_add(&peers->disposal, peer->fd, peer->refused_file, peer->intake.sender.uid);
    if (peer->refused_file >= 0)
        disposal_run(&peers->disposal);
}

static void turn_away(struct peers *peers, int fd)
{
    hang_up(peers, &(struct peer){.fd = fd, .refused_file = -1, .connected_uid = (uid_t)-1});
}

/* Connections that were never accepted may hold descriptors too. A successor takes those over. */
static void close_listener(struct peers *peers)
{
    agent_watch(peers->agent, peers->listener, EPOLL_CTL_DEL, 0, 0);
    if (!peers->successor && !peers->lead_taken) {
        shutdown(peers->listener, SHUT_RDWR);
        for (int fd;
             (fd = accept4(peers->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
            turn_away(peers, fd);
    }
    close(peers->listener);
}

static void drop(struct peers *peers, struct peer *peer)
{
    hang_up(peers, peer);
    if (peer->authenticated)
        recorder_end_process(&peers->agent->requests.recorder, peer->intake.owner);
    forget(peers, peer);
    while (peers->limit > 0 && !peers->table[peers->limit - 1].connected)
        peers->limit--;
}

static void refuse(struct peers *peers, struct peer *peer)
{
    peers->agent->gatherer.counters.values[COUNTER_MEMBERS_REFUSED]++;
    if (peer->authenticated)
        sink_note_about(&peers->agent->gatherer.sink, peer->intake.sender.pid, PROFILE_CPU,
                        "process %d was dropped: it broke the family's protocol",
                        peer->intake.sender.pid);
    drop(peers, peer);
}

void peers_close(struct peers *peers, bool forked)
{
    if (peers->listener >= 0 && !forked)
        close_listener(peers);
    FOR_EACH_PEER (peer, peers) {
        if (!peer->connected)
            continue;
        if (!forked)
            hang_up(peers, peer);
        forget(peers, peer);
    }
    if (forked)
        disposal_forget(&peers->disposal);
    else
        disposal_run(&peers->disposal);
    pages_free(peers->table, MEMBERS_MAX * sizeof *peers->table);
    ledger_close(&peers->ledger);
    peers->table = NULL;
    peers->listener = -1;
    peers->limit = 0;
    peers->totals = (struct counters){0};
    peers->lead_taken = false;
    peers->refused_ns = 0;
}

void peer_send(struct peers *peers, struct peer *peer, const struct message *message)
{
    /* One that has closed its end is dropped later, once its remaining messages have been read. */
    if (wire_send(peer->fd, message, wire_size((enum message_type)message->type), NULL, 0) ==
        -EAGAIN)
        drop(peers, peer);
}

void peer_send_demand(struct peers *peers, struct peer *peer)
{
    peers->message.type = MESSAGE_DEMAND;
    peers->message.demand = peers->agent->gatherer.demand;
    peer_send(peers, peer, &peers->message);
}

static void send_waiting(struct peers *peers, const struct peer *peer)
{
    peers->message.type = MESSAGE_WAIT_AT_END;
    peers->message.waits_at_end = peers->agent->member.waits_at_end;
    wire_send(peer->fd, &peers->message, wire_size(MESSAGE_WAIT_AT_END), NULL, 0);
}

/* Our own forked children inherit the flag, as our members' do. */
static void follow_pool(struct peers *peers)
{
    const bool is_low = allowance_pool_is_low(&peers->ledger.pool);
    if (is_low == peers->agent->member.waits_at_end)
        return;
    peers->agent->member.waits_at_end = is_low;
    FOR_EACH_PEER (peer, peers)
        if (peer->authenticated)
            send_waiting(peers, peer);
}

/* gVisor answers SO_PEERCRED with the asker's own pid, even for a socket that has no peer. */
static bool peer_pids_are_unknown(void)
{
    CLEANUP(close_fd) const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.pid != 0;
}

static bool authenticate(struct peers *peers, struct peer *peer, const struct message *hello)
{
    struct agent *const agent = peers->agent;
    if (hello->type != MESSAGE_HELLO || !family_has_secret(&agent->key, hello->hello.secret) ||
        hello->hello.version != wire_version())
        return false;
    if (peer->intake.sender.pid == getpid() && hello->hello.pid > 0 && peer_pids_are_unknown())
        peer->intake.sender.pid = (pid_t)hello->hello.pid;
    /* After exec, the same process connects again. What it sent before the exec is read first. */
    FOR_EACH_PEER (other, peers)
        if (other->authenticated && other->intake.sender.pid == peer->intake.sender.pid)
            peers_read(peers, (uint32_t)(other - peers->table));
    peer->authenticated = true;
    peer->intake.account = ledger_acquire(&peers->ledger, peer->intake.sender.pid);
    agent->gatherer.counters.values[COUNTER_MEMBERS_JOINED]++;
    if (agent->member.waits_at_end)
        send_waiting(peers, peer);
    peer_send_demand(peers, peer);
    return true;
}

static bool take_message(struct peers *peers, struct peer *peer, const struct message *message,
                         size_t size, int *fd)
{
    return peer->authenticated ? peer_take_message(peers, peer, message, size, fd)
                               : authenticate(peers, peer, message);
}

static void note_abrupt_end(struct peers *peers, const struct peer *peer)
{
    struct reason note;
    explain(&note, 0, "process %d ended abruptly; its last second may be missing",
            peer->intake.sender.pid);
    requests_note_event(&peers->agent->requests, peer->intake.sender.pid, PROFILE_CPU, note.text);
    explain(&note, 0,
            "process %d ended abruptly; its last second may be missing, or its last 10 if it "
            "was idle",
            peer->intake.sender.pid);
    requests_note_event(&peers->agent->requests, peer->intake.sender.pid, PROFILE_WALL, note.text);
}

void peers_read(struct peers *peers, uint32_t index)
{
    struct peer *const peer = &peers->table[index];
    for (int i = 0; i < MESSAGES_PER_TURN && index < peers->limit && peer->connected; i++) {
        int fds[MESSAGE_FDS_MAX] = {-1, -1};
        const ssize_t size = receive(peers, peer, fds);
        const bool good =
            size > 0 && take_message(peers, peer, &peers->message, (size_t)size, &fds[0]);
        close_fd(&fds[0]);
        close_fd(&fds[1]);
        if (size == -EAGAIN)
            return;
        if (size == 0 && peer->authenticated && !peer->leaving)
            note_abrupt_end(peers, peer);
        if (size == 0)
            drop(peers, peer);
        else if (!good)
            refuse(peers, peer);
    }
}

/* So that a flood of connections displaces only its own user's. */
static bool is_dropped_before(const struct peer *peer, const struct peer *other, uid_t newcomer)
{
    if ((peer->connected_uid == newcomer) != (other->connected_uid == newcomer))
        return peer->connected_uid == newcomer;
    return peer->connected_ns < other->connected_ns;
}

/* When too many connections are unauthenticated, one of them is dropped. */
static struct peer *make_room(struct peers *peers, uid_t newcomer)
{
    struct peer *oldest = NULL, *vacant = NULL;
    uint32_t unauthenticated = 0;
    FOR_EACH_PEER (peer, peers) {
        if (!peer->connected && !vacant)
            vacant = peer;
        if (!peer->connected || peer->authenticated)
            continue;
        unauthenticated++;
        if (!oldest || is_dropped_before(peer, oldest, newcomer))
            oldest = peer;
    }
    if (unauthenticated >= UNAUTHENTICATED_MAX) {
        refuse(peers, oldest);
        vacant = oldest;
    }
    if (!vacant && peers->limit < MEMBERS_MAX)
        vacant = &peers->table[peers->limit];
    return vacant;
}

static void add_peer(struct peers *peers, int fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct ucred sender;
    const bool admissible =
        (rlim_t)fd + SPARE_FDS < limit.rlim_cur &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &sender, &(socklen_t){sizeof sender}) == 0;
    struct peer *const peer = admissible ? make_room(peers, sender.uid) : NULL;
    const uint32_t index = peer ? (uint32_t)(peer - peers->table) : 0;
    if (!peer || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        agent_watch(peers->agent, fd, EPOLL_CTL_ADD, EPOLLIN, EVENT_PEER + index) < 0) {
        peers->agent->gatherer.counters.values[COUNTER_MEMBERS_REFUSED]++;
        peers->refused_ns = monotonic_ns();
        turn_away(peers, fd);
        return;
    }
    *peer = (struct peer){.connected = true,
                          .fd = fd,
                          .refused_file = -1,
                          .connected_uid = sender.uid,
                          .connected_ns = monotonic_ns(),
                          .intake = {.agent = peers->agent,
                                     .sender = sender,
                                     .owner = UINT32_MAX - index,
                                     .ledger = &peers->ledger,
                                     .totals = &peers->totals}};
    peers->limit = MAXIMUM(peers->limit, index + 1);
    peers_read(peers, index);
}

void peers_accept(struct peers *peers)
{
    for (int i = 0; i < MEMBERS_MAX && disposal_has_room(&peers->disposal); i++) {
        const int fd = listen_accept(peers->listener);
        if (fd < 0)
            break;
        add_peer(peers, fd);
        if ((i + 1) % ACCEPTS_PER_DISPOSAL == 0)
            disposal_run(&peers->disposal);
    }
    disposal_run(&peers->disposal);
    follow_pool(peers);
}

void peers_read_ended(struct peers *peers)
{
    peers_accept(peers);
    FOR_EACH_PEER (peer, peers) {
        if (!peer->connected || !ledger_is_reaped(&peers->ledger, peer->intake.account))
            continue;
        const int turns = peer->intake.account ? LAST_TURNS_MAX : 1;
        for (int i = 0; i < turns && peer->connected; i++)
            peers_read(peers, (uint32_t)(peer - peers->table));
    }
}

void peers_maintain(struct peers *peers, int64_t now_ns)
{
    ledger_maintain(&peers->ledger);
    FOR_EACH_PEER (peer, peers)
        if (peer->connected && !peer->authenticated && now_ns - peer->connected_ns > HELLO_WAIT_NS)
            refuse(peers, peer);
}

void peers_broadcast(struct peers *peers, const struct message *message)
{
    FOR_EACH_PEER (peer, peers)
        if (peer->authenticated && !(peer->overdue && message->type == MESSAGE_DEMAND))
            peer_send(peers, peer, message);
}
