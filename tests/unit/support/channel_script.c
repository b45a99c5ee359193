#include "tests/unit/support/channel_script.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum { STEPS_MAX = 64, WORDS_MAX = 255, MEMORY_BYTES = 4096, WORD = sizeof(uint64_t) };

enum action { WRITE, QUEUE, VISIT, FLUSH, WATCH_WALL, SWEEP, REJOIN, ACTION_COUNT };

/* An input cannot know addresses and ids, so a word with one of these in its top 16 bits stands for
 * one, plus the rest of the word. */
enum { TAG_CODE = 0xc0de, TAG_MEMORY = 0xda7a, TAG_GENERATED = 0x9e9e, TAG_PID = 0x71d0 };

struct step {
    uint8_t action;
    uint8_t place;
    uint8_t word_count; /* that follow */
    uint8_t size;       /* of a write, in bytes, or 0 for all its words */
    uint32_t offset;
};

struct span {
    uint8_t *start;
    size_t size;
};

#define PART(member)                                                                               \
    {                                                                                              \
        offsetof(struct shared_channel, member), sizeof(((struct shared_channel *)NULL)->member)   \
    }

/* Every part of a channel. One more place is the process's own memory. */
static const struct {
    size_t offset;
    size_t size;
} parts[] = {
    {0, offsetof(struct channel, threads)},
    PART(channel.used),
    PART(channel.thread_changes),
    PART(channel.calls),
    PART(channel.asked),
    PART(channel.traced_runtimes),
    PART(channel.runtimes[BUILT_IN_CPYTHON]),
    PART(channel.heap),
    PART(channel.lost),
    PART(channel.tracers),
    PART(channel.threads),
    PART(channel.tracer_call),
    PART(channel.tracer_call.info.name),
    PART(channel.backtrace_call),
    PART(channel.backtrace_call.stack),
    PART(channel.label_offsets),
    PART(channel.label_text),
    PART(blocks),
    PART(channel.linked_runtimes),
    PART(channel.notes),
    PART(channel.signal_events),
    PART(channel.rules),
    PART(channel.notice_words),
    PART(channel.thread_words),
    PART(channel.shared_words),
};

static struct {
    pid_t pid;
    uint8_t *memory; /* shared with the process */
    uint8_t *generated;
    int fd;
    struct shared_channel *shared;
    _Atomic bool ended;
    struct span written[STEPS_MAX];
    _Atomic size_t written_count;
} play;

static void require(bool done)
{
    assert(done);
}

static void *map(size_t size, int protection, int fd)
{
    void *const pages =
        mmap(NULL, size, protection, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    assert(pages != MAP_FAILED);
    return pages;
}

static struct shared_channel *map_channel(void)
{
    return map(sizeof(struct shared_channel), PROT_READ | PROT_WRITE, play.fd);
}

static uint64_t resolve(uint64_t word)
{
    const uint64_t rest = frame_offset(word);
    switch (word >> FRAME_OFFSET_BITS) {
    case TAG_CODE:
        return (uintptr_t)channel_script_play + rest;
    case TAG_MEMORY:
        return (uintptr_t)play.memory + rest;
    case TAG_GENERATED:
        return (uintptr_t)play.generated + rest;
    case TAG_PID:
        return ((uint64_t)play.pid << 32) + rest;
    default:
        return word;
    }
}

static void note_written(void *start, size_t size)
{
    play.written[play.written_count] = (struct span){start, size};
    play.written_count += size > 0;
}

static void write_part(struct step step, const uint64_t *words)
{
    const size_t place = step.place % (COUNT_OF(parts) + 1);
    const struct span part =
        place == COUNT_OF(parts)
            ? (struct span){play.memory, MEMORY_BYTES}
            : (struct span){(uint8_t *)play.shared + parts[place].offset, parts[place].size};
    const size_t offset = step.offset % part.size;
    const size_t size = MINIMUM(step.size ? step.size : step.word_count * WORD, part.size - offset);
    memcpy(part.start + offset, words, size);
    /* Counting a whole mirror would take most of the fuzzer's time. */
    play.shared->channel.heap.mirrored &= UINT8_MAX;
    note_written(part.start + offset, size);
}

static void queue(struct step step, const uint64_t *words)
{
    struct channel *const channel = &play.shared->channel;
    const struct ring ring = step.place == 0 ? channel_notice_ring(channel)
                             : step.place <= SHARED_RINGS
                                 ? channel_shared_ring(channel, step.place - 1U)
                                 : channel_thread_ring(channel, step.place - SHARED_RINGS - 1U);
    /* A ring's positions may be changing, so ring_reserve could point anywhere. */
    const uint32_t head = ring.positions->head, position = head % ring.capacity;
    if (position + step.word_count >= ring.capacity)
        return;
    ring.words[position] = step.word_count;
    memcpy(&ring.words[position + 1], words, step.word_count * (size_t)WORD);
    ring.positions->head = head + step.word_count + 1;
    channel->pending = true;
    note_written(&ring.words[position], (step.word_count + 1U) * (size_t)WORD);
}

static void take_step(struct joined *joined, struct step step, const uint64_t *words)
{
    switch ((enum action)(step.action % ACTION_COUNT)) {
    case WRITE:
        write_part(step, words);
        break;
    case QUEUE:
        queue(step, words);
        break;
    case VISIT:
        joined_visit(joined, step.place % 2);
        break;
    case FLUSH:
        joined_flush(joined, step.place % (1U << PROFILE_KIND_COUNT));
        break;
    case WATCH_WALL:
        joined->gatherer.demand.hz[PROFILE_WALL] = step.place;
        break;
    case SWEEP:
        joined->sweep_wanted = true;
        break;
    default:
        require(remotes_replace_image(&joined->remotes, joined->remote, map_channel()));
    }
}

/* The answer is whatever the input has written there. */
static void *answer_tracer_calls(void *unused)
{
    struct tracer_call *const call = &play.shared->channel.tracer_call;
    for (uint32_t asked = 0; !play.ended; asked = call->asked) {
        counter_publish(&call->answered, asked);
        counter_await(&call->asked, asked + 1, 10 * MILLISECOND_NS);
    }
    return unused;
}

/* Each byte is put back at once, so that a value may pass its check and then change. */
__attribute__((no_sanitize("thread", "coverage"))) static void *race(void *unused)
{
    for (uint64_t turn = 0; !play.ended; turn++) {
        const uint64_t random = hash_word(turn);
        const size_t count = play.written_count;
        if (count == 0)
            continue;
        const struct span span = play.written[(uint16_t)random % count];
        volatile uint8_t *const byte = &span.start[(uint16_t)(random >> 16) % span.size];
        for (int i = 0; i < 16; i++)
            *byte ^= (uint8_t)(random >> 32);
    }
    return unused;
}

static void take_steps(struct joined *joined, const uint8_t *data, size_t size)
{
    struct step step;
    for (int i = 0; i < STEPS_MAX && size >= sizeof step; i++) {
        uint64_t words[WORDS_MAX] = {0};
        memcpy(&step, data, sizeof step);
        const size_t taken = MINIMUM(step.word_count * (size_t)WORD, size - sizeof step);
        memcpy(words, data + sizeof step, taken);
        for (size_t j = 0; j < step.word_count; j++)
            words[j] = resolve(words[j]);
        take_step(joined, step, words);
        data += sizeof step + taken;
        size -= sizeof step + taken;
    }
}

struct joined *channel_script_play(const uint8_t *data, size_t size, bool racing)
{
    if (play.pid == 0) {
        play.memory = map(MEMORY_BYTES, PROT_READ | PROT_WRITE, -1);
        play.generated =
            mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        play.pid = joined_start_sleeper();
    }
    memset(play.memory, 0, MEMORY_BYTES);
    play.fd = memfd_create("channel", MFD_CLOEXEC);
    require(ftruncate(play.fd, sizeof *play.shared) == 0);
    play.shared = map_channel();
    play.written_count = 0;
    play.ended = false;
    struct joined *const joined = joined_open(play.pid, map_channel());
    pthread_t answerer, racer;
    require(pthread_create(&answerer, NULL, answer_tracer_calls, NULL) == 0);
    require(!racing || pthread_create(&racer, NULL, race, NULL) == 0);

    take_steps(joined, data, size);
    joined_visit(joined, true);
    joined_flush(joined, ~(1U << PROFILE_THREADS));

    struct tracer_call *const call = &play.shared->channel.tracer_call;
    play.ended = true;
    counter_publish(&call->asked, call->asked + 1);
    pthread_join(answerer, NULL);
    if (racing)
        pthread_join(racer, NULL);
    munmap(play.shared, sizeof *play.shared);
    close(play.fd);
    return joined;
}
