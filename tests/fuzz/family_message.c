/* What a member sends, through the leader's own reading of it and on into a profile. The input is
 * a run of messages, each after its 16-bit size. Whatever they are, the snapshot refers only to
 * what it holds, its samples are the sender's, and nothing stays held once the member has gone. */
#include "collector/base/clock.h"
#include "collector/embedded/agent.h"

#include <assert.h>
#include <string.h>
#include <sys/epoll.h>

static struct agent agent;
static struct message message;

static void ignore_note(void *context, pid_t pid, enum profile_kind kind, const char *text)
{
    (void)context, (void)pid, (void)kind, (void)text;
}

static void open_leader(void)
{
    agent_init(&agent, NULL);
    agent.epoll = epoll_create1(EPOLL_CLOEXEC);
    agent.settings.hz = 100;
    agent.settings.history_ns = 60 * SECOND_NS;
    agent.gatherer.sink.note = ignore_note;
    agent.requests.lock = &agent.lock;
    agent.requests.gatherer = &agent.gatherer;
    const bool opened = family_key_create(&agent.key, NULL) == 0 &&
                        peers_open(&agent.peers, family_listen(&agent.key)) == 0 &&
                        requests_open(&agent.requests) == 0;
    assert(opened);
}

static void close_leader(void)
{
    peers_close(&agent.peers, false);
    requests_close(&agent.requests, false);
    modules_sweep(&agent.modules);
    assert(agent.modules.count == 0);
    modules_free(&agent.modules);
    close(agent.epoll);
}

static int join(void)
{
    const int link = family_connect(&agent.key);
    message.type = MESSAGE_HELLO;
    message.hello.version = wire_version();
    memcpy(message.hello.secret, agent.key.secret, sizeof agent.key.secret);
    const int error = wire_send(link, &message, wire_size(MESSAGE_HELLO), NULL, 0);
    assert(error == 0);
    peers_accept(&agent.peers);
    return link;
}

/* A short message of a fixed size is filled out with zeros, or few would get past that check. */
static void send_all(int link, const uint8_t *data, size_t size)
{
    for (uint16_t length; size >= sizeof length;) {
        memcpy(&length, data, sizeof length);
        size_t taken = MINIMUM(MINIMUM((size_t)length, size - sizeof length), sizeof message);
        memset(&message, 0, sizeof message);
        memcpy(&message, data + sizeof length, taken);
        data += sizeof length + taken;
        size -= sizeof length + taken;
        if (taken >= sizeof message.type && message.type < MESSAGE_TYPE_COUNT)
            taken = MAXIMUM(taken, wire_size((enum message_type)message.type));
        wire_send(link, &message, taken, NULL, 0);
        peers_read(&agent.peers, 0);
    }
}

static void check_snapshot(const struct snapshot *snapshot)
{
    const struct snapshot_node *const nodes = snapshot->nodes.data;
    const int32_t node_count = (int32_t)BUFFER_COUNT(&snapshot->nodes, struct snapshot_node);
    for (int32_t i = 0; i < node_count; i++) {
        const uint32_t module = frame_module(nodes[i].frame);
        assert(nodes[i].caller >= SNAPSHOT_NO_NODE && nodes[i].caller < i);
        assert(module < FRAME_FIRST_MODULE + BUFFER_COUNT(&snapshot->modules, struct module_info));
        assert(module != FRAME_TEXT || frame_offset(nodes[i].frame) < snapshot->text.size);
        assert(module != FRAME_MARKER || frame_offset(nodes[i].frame) < MARKER_COUNT);
    }
    const struct snapshot_sample *const samples = snapshot->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++) {
        assert(samples[i].node >= 0 && samples[i].node < node_count);
        assert(samples[i].pid == getpid());
        for (size_t value = 0; value < SAMPLE_VALUES; value++)
            assert(samples[i].values[value] >= 0);
        assert(strlen(snapshot_text(snapshot, samples[i].thread)) < THREAD_NAME_MAX);
        assert(strlen(snapshot_text(snapshot, samples[i].labels)) < LABELS_TEXT_MAX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    open_leader();
    const struct profile_service *const service = &agent.requests.service;
    struct profile_request *requests[PROFILE_KIND_COUNT];
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++) {
        const struct profile_query query = {.kind = kind, .duration_ns = 60 * SECOND_NS};
        const int error =
            service->begin(service->context, &query, &requests[kind], &(struct reason){""});
        assert(error == 0);
        requests[kind]->start_ns = 0;
    }

    const int link = join();
    send_all(link, data, size);
    close(link);
    peers_read(&agent.peers, 0);

    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++) {
        if (requests[kind]->tally.count == 0)
            continue;
        CLEANUP(snapshot_free) struct snapshot snapshot = {0};
        const int error = service->peek(service->context, requests[kind], &snapshot);
        assert(error == 0);
        check_snapshot(&snapshot);
    }
    close_leader();
    return 0;
}
