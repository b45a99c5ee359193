/* Messages between processes: good ones arrive unchanged, and bad ones are refused. */
#include "collector/embedded/wire.h"

#include "collector/base/settings.h"
#include "tests/unit/support/draw.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static int ends[2];
static struct message sent, received;

static int set_up(void **state)
{
    (void)state;
    memset(&sent, 0, sizeof sent);
    return socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends);
}

static int tear_down(void **state)
{
    (void)state;
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    return 0;
}

/* What it points to lasts until the next call. Every eighth is as large as can be. */
static struct sample draw_sample(uint64_t *seed)
{
    static frame_t frames[SAMPLE_FRAMES_MAX];
    static char letters[SAMPLE_TEXT_MAX];
    memset(letters, 'a' + (int)draw(seed, 26), sizeof letters - 1);
    const bool largest = draw(seed, 8) == 0;
    const uint32_t labels_size = largest ? LABELS_TEXT_MAX : draw(seed, 20);
    struct sample sample = {.kind = draw(seed, PROFILE_KIND_COUNT),
                            .time_ns = draw(seed, UINT32_MAX),
                            .round = draw(seed, UINT32_MAX),
                            .thread = "fifteen letters",
                            .labels = labels_size ? letters + sizeof letters - labels_size : NULL,
                            .key = draw(seed, UINT32_MAX),
                            .frames = frames,
                            .frame_count = largest ? SAMPLE_FRAMES_MAX : 1 + draw(seed, 30),
                            .text_size = largest ? SAMPLE_TEXT_MAX : draw(seed, 20)};
    if (sample.kind == PROFILE_CPU)
        sample.stream = draw(seed, CPU_STREAM_FAST + 1);
    sample.text = letters + sizeof letters - sample.text_size;
    for (size_t i = 0; i < SAMPLE_VALUES; i++)
        sample.values[i] = draw(seed, UINT32_MAX);
    for (size_t i = 0; i < sample.frame_count; i++)
        frames[i] = sample.text_size && draw(seed, 4) == 0
                        ? frame_make(FRAME_TEXT, draw(seed, sample.text_size))
                        : frame_make(FRAME_FIRST_MODULE + draw(seed, 100), draw(seed, UINT32_MAX));
    return sample;
}

static void assert_same(const struct sample *read, const struct sample *written)
{
    assert_int_equal(read->kind, written->kind);
    assert_int_equal(read->time_ns, written->time_ns);
    assert_int_equal(read->round, written->round);
    assert_int_equal(read->key, written->key);
    assert_string_equal(read->thread, written->thread);
    assert_string_equal(read->labels ? read->labels : "-", written->labels ? written->labels : "-");
    assert_memory_equal(read->values, written->values, sizeof read->values);
    assert_int_equal(read->frame_count, written->frame_count);
    assert_memory_equal(read->frames, written->frames, read->frame_count * sizeof(frame_t));
    assert_int_equal(read->text_size, written->text_size);
    assert_memory_equal(read->text, written->text, read->text_size);
}

static void samples_read_back_whole_or_not_at_all(void **state)
{
    (void)state;
    enum { SAMPLES = 300, SEED = 6 };
    CLEANUP(buffer_free) struct buffer bytes = {0};
    uint64_t seed = SEED;
    for (int i = 0; i < SAMPLES; i++) {
        const struct sample sample = draw_sample(&seed);
        assert_int_equal(wire_append_sample(&bytes, &sample), 0);
    }
    seed = SEED;
    size_t at = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const struct sample written = draw_sample(&seed);
        struct sample read;
        const size_t taken = wire_read_sample((char *)bytes.data + at, bytes.size - at, &read);
        assert_in_range(taken, 1, sizeof sent.samples);
        assert_same(&read, &written);
        assert_int_equal(wire_read_sample((char *)bytes.data + at, taken - 1, &read), 0);
        at += taken;
    }
    assert_int_equal(at, bytes.size);
}

static bool is_taken(struct sample sample, frame_t frame)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    sample.frames = &frame;
    sample.frame_count = 1;
    assert_int_equal(wire_append_sample(&bytes, &sample), 0);
    return wire_read_sample(bytes.data, bytes.size, &sample) > 0;
}

static void impossible_samples_are_refused(void **state)
{
    (void)state;
    const frame_t code = frame_make(MODULES_MAX - 1, 16);
    const struct sample plain = {.text = "f", .text_size = 2};
    assert_true(is_taken(plain, code));
    assert_false(is_taken(plain, frame_make(MODULES_MAX, 16)));
    assert_false(is_taken(plain, frame_marker(MARKER_NONE)));
    assert_false(is_taken(plain, frame_marker(MARKER_COUNT)));
    assert_false(is_taken(plain, frame_make(FRAME_TEXT, 2)));
    assert_false(is_taken((struct sample){.text = "ab", .text_size = 2}, code));
    assert_false(is_taken((struct sample){.kind = PROFILE_KIND_COUNT}, code));
    assert_false(is_taken((struct sample){.stream = CPU_STREAM_FAST + 1}, code));
    assert_false(is_taken((struct sample){.kind = PROFILE_HEAP, .round = PEAK_ROUND}, code));
    assert_false(is_taken((struct sample){.time_ns = -1}, code));
    assert_false(is_taken((struct sample){.key = UINT64_C(1) << FRAME_OFFSET_BITS}, code));
    assert_false(is_taken((struct sample){.values = {INT64_MAX}}, code));
    assert_false(is_taken((struct sample){.values = {-1}}, code));
    assert_false(is_taken((struct sample){.kind = PROFILE_HEAP, .values = {0, -1}}, code));
    assert_false(is_taken((struct sample){.kind = PROFILE_HEAP, .values = {0, 0, -1, -1}}, code));
}

static bool arrives(size_t size)
{
    assert_int_equal(wire_send(ends[0], &sent, size, NULL, 0), 0);
    const ssize_t got = wire_receive(ends[1], &received, NULL, NULL);
    assert_true(got == -EBADMSG || (got == (ssize_t)size && !memcmp(&received, &sent, size)));
    return got > 0;
}

static void fixed_messages_have_exactly_their_size(void **state)
{
    (void)state;
    for (enum message_type type = 0; type < MESSAGE_TYPE_COUNT; type++) {
        memset(&sent, 0, sizeof sent);
        sent.type = type;
        if (type == MESSAGE_MODULE)
            sent.module.number = sent.module.info.limit = FRAME_FIRST_MODULE;
        assert_true(arrives(wire_size(type)));
        assert_false(arrives(wire_size(type) - 1));
        assert_int_equal(arrives(wire_size(type) + 1), type == MESSAGE_SAMPLES);
    }
    sent.type = MESSAGE_TYPE_COUNT;
    assert_false(arrives(sizeof sent.type));
}

static void impossible_fields_are_refused(void **state)
{
    (void)state;
    sent = (struct message){.type = MESSAGE_DEMAND, .demand.hz = {HZ_MAX}};
    assert_true(arrives(wire_size(MESSAGE_DEMAND)));
    sent.demand.hz[PROFILE_WALL] = HZ_MAX + 1;
    assert_false(arrives(wire_size(MESSAGE_DEMAND)));

    sent = (struct message){.type = MESSAGE_NOTE};
    memset(&sent.note.text, 'x', sizeof sent.note.text);
    assert_false(arrives(wire_size(MESSAGE_NOTE)));

    sent = (struct message){.type = MESSAGE_MODULE, .module = {MODULES_MAX, .info.limit = 1}};
    assert_false(arrives(wire_size(MESSAGE_MODULE)));
    sent.module.number--;
    assert_true(arrives(wire_size(MESSAGE_MODULE)));
    sent.module.info.build_id_size = BUILD_ID_MAX + 1;
    assert_false(arrives(wire_size(MESSAGE_MODULE)));
}

static void oversized_message_is_refused_rather_than_cut(void **state)
{
    (void)state;
    static const struct message two[2] = {{.type = MESSAGE_SAMPLES}};
    assert_int_equal(wire_send(ends[0], two, sizeof two[0] + 8, NULL, 0), 0);
    assert_int_equal(wire_receive(ends[1], &received, NULL, NULL), -EBADMSG);
}

static int lowest_free_fd(void)
{
    CLEANUP(close_fd) const int fd = dup(ends[0]);
    return fd;
}

static void descriptors_arrive_only_when_wanted(void **state)
{
    (void)state;
    const int free_fd = lowest_free_fd();
    const size_t size = wire_size(MESSAGE_HELLO);
    assert_int_equal(wire_send(ends[0], &sent, size, ends, 2), 0);
    assert_int_equal(wire_receive(ends[1], &received, NULL, NULL), size);
    assert_int_equal(lowest_free_fd(), free_fd);

    int fds[MESSAGE_FDS_MAX];
    assert_int_equal(wire_send(ends[0], &sent, size, ends, 1), 0);
    assert_int_equal(wire_receive(ends[1], &received, fds, NULL), size);
    assert_int_equal(fcntl(fds[0], F_GETFD), FD_CLOEXEC);
    assert_int_equal(fds[1], -1);
    close(fds[0]);
}

/* The sockets block, and SIGPIPE has its default action. */
static void stopped_or_departed_peer_neither_blocks_nor_signals(void **state)
{
    (void)state;
    const size_t size = wire_size(MESSAGE_HELLO);
    assert_int_equal(wire_receive(ends[1], &received, NULL, NULL), -EAGAIN);
    int error;
    while ((error = wire_send(ends[1], &sent, size, NULL, 0)) == 0)
        continue;
    assert_int_equal(error, -EAGAIN);

    assert_int_equal(wire_send(ends[0], &sent, size, NULL, 0), 0);
    close(take_fd(&ends[0]));
    assert_int_equal(wire_receive(ends[1], &received, NULL, NULL), size);
    assert_int_equal(wire_receive(ends[1], &received, NULL, NULL), 0);
    assert_int_equal(wire_send(ends[1], &sent, size, NULL, 0), -EPIPE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(samples_read_back_whole_or_not_at_all, set_up, tear_down),
        cmocka_unit_test_setup_teardown(impossible_samples_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(fixed_messages_have_exactly_their_size, set_up, tear_down),
        cmocka_unit_test_setup_teardown(impossible_fields_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(oversized_message_is_refused_rather_than_cut, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(descriptors_arrive_only_when_wanted, set_up, tear_down),
        cmocka_unit_test_setup_teardown(stopped_or_departed_peer_neither_blocks_nor_signals, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
