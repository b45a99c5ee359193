#include "collector/gather/kernel_stacks.h"

#include "collector/base/access.h"
#include "collector/base/signal_context.h"
#include "collector/channel/event_period.h"
#include "collector/gather/target.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    PERIOD_NS = MILLISECOND_NS,
    INTERVAL_NS = 20 * MILLISECOND_NS,
    IDLE_NS = 2 * SECOND_NS,
    FOLLOWED_MAX = 128,
    PLACES = 4096,
    RING_BYTES_MIN = 32 << 10,
    WORD = sizeof(uint64_t),
    PLACE_WORDS = __builtin_popcountll(PLACE_PERF_REGISTERS),
    /* A header, a time, the chain with its count and a mark, and the registers with theirs. */
    RECORD_WORDS = 5 + KERNEL_FRAMES_MAX + PLACE_WORDS,
};

struct followed {
    pid_t tid;
    int fd;
    struct perf_event_mmap_page *page;
    int64_t sampled_ns;
};

static size_t ring_bytes(void)
{
    return MAXIMUM((size_t)RING_BYTES_MIN, (size_t)getpagesize());
}

static size_t mapped_bytes(void)
{
    return ring_bytes() + (size_t)getpagesize();
}

static size_t count_followed(const struct kernel_stacks *stacks)
{
    return BUFFER_COUNT(&stacks->followed, struct followed);
}

void kernel_stack_read(struct kernel_stack *stack, const uint64_t *chain, uint64_t count)
{
    stack->count = 0;
    for (uint64_t i = 0;
         i < count && chain[i] != PERF_CONTEXT_USER && stack->count < KERNEL_FRAMES_MAX; i++)
        if (chain[i] < PERF_CONTEXT_MAX) {
            stack->frames[stack->count] = frame_in_kernel(chain[i] - (stack->count > 0));
            stack->count++;
        }
}

static void take_sample(struct kernel_stacks *stacks, const uint64_t *words, size_t count)
{
    enum { CHAIN_AT = 3 };
    const uint64_t length = words[CHAIN_AT - 1];
    if (length > count || CHAIN_AT + length + 1 + PLACE_WORDS != count)
        return;
    const uint64_t place = place_from_perf(&words[count - PLACE_WORDS]);
    struct kernel_stack *const stack = &stacks->latest[hash_word(place) % PLACES];
    stack->place = place;
    kernel_stack_read(stack, &words[CHAIN_AT], length);
}

/* The kernel writes a record before it moves the head, and waits for the tail to write over it. */
static void read_until(struct kernel_stacks *stacks, const struct followed *thread,
                       int64_t until_ns)
{
    struct perf_event_mmap_page *const page = thread->page;
    const uint64_t *const ring = (const uint64_t *)((const char *)page + getpagesize());
    const uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = page->data_tail;
    while (tail < head) {
        union {
            struct perf_event_header header;
            uint64_t words[RECORD_WORDS];
        } record = {.words = {ring[tail % ring_bytes() / WORD]}};
        const size_t count = MAXIMUM(record.header.size / (size_t)WORD, 1);
        for (size_t i = 1; i < MINIMUM(count, (size_t)RECORD_WORDS); i++)
            record.words[i] = ring[(tail + i * WORD) % ring_bytes() / WORD];
        if (record.header.type == PERF_RECORD_SAMPLE && count <= RECORD_WORDS) {
            if ((int64_t)record.words[1] > until_ns)
                break;
            take_sample(stacks, record.words, count);
        }
        tail += count * WORD;
    }
    __atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
}

static int open_event(const struct target *target, pid_t tid)
{
    const struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = event_real_period_ns(PERIOD_NS),
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER,
        .sample_regs_user = PLACE_PERF_REGISTERS,
        .sample_max_stack = KERNEL_FRAMES_MAX,
        .exclude_callchain_user = true,
        .exclude_hv = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC};
    if (!target_may_open_events(target))
        return -EPERM;
    const int fd = access_open_event(&attributes, tid, -1);
    return fd < 0 ? -errno : fd;
}

/* Null if it cannot be followed. It leaves half of the descriptors. */
static struct followed *follow(struct target *target, pid_t tid)
{
    struct kernel_stacks *const stacks = &target->kernel_stacks;
    struct followed *const list = stacks->followed.data;
    for (size_t i = 0; i < count_followed(stacks); i++)
        if (list[i].tid == tid)
            return &list[i];
    /* The clock shows that the thread is really this process's. */
    if (stacks->are_refused || count_followed(stacks) == FOLLOWED_MAX ||
        target->operations->thread_cpu_ns(target, tid) < 0)
        return NULL;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    CLEANUP(close_fd) int fd = open_event(target, tid);
    stacks->are_refused = fd < 0 && fd != -ESRCH && fd != -EMFILE;
    void *const page = fd >= 0 && (rlim_t)fd < limit.rlim_cur / 2
                           ? access_map_event(fd, mapped_bytes())
                           : MAP_FAILED;
    struct followed *const thread =
        page == MAP_FAILED ? NULL : buffer_extend(&stacks->followed, sizeof *thread);
    if (thread)
        *thread = (struct followed){tid, take_fd(&fd), page, target->gatherer->now_ns};
    else if (page != MAP_FAILED)
        munmap(page, mapped_bytes());
    return thread;
}

void kernel_stacks_add(struct target *target, const struct target_thread *thread, uint64_t place,
                       struct sample *sample)
{
    static const frame_t somewhere = KERNEL_FRAME_FLAG;
    struct kernel_stacks *const stacks = &target->kernel_stacks;
    if (!stacks->latest || stacks->are_refused)
        return;
    struct followed *const followed = thread ? follow(target, thread->tid) : NULL;
    const struct kernel_stack *const stack = &stacks->latest[hash_word(place) % PLACES];
    if (followed) {
        followed->sampled_ns = target->gatherer->now_ns;
        read_until(stacks, followed, sample->time_ns);
    }
    if (followed && place & PLACE_AFTER_KERNEL && stack->place != place)
        read_until(stacks, followed, NO_DEADLINE);
    if (place != 0 && stack->place == place) {
        sample->kernel_frames = stack->frames;
        sample->kernel_frame_count = (uint32_t)stack->count;
    } else if (place & PLACE_AFTER_SYSTEM_CALL && !stacks->are_refused) {
        sample->kernel_frames = &somewhere;
        sample->kernel_frame_count = 1;
    }
}

static void release(const struct followed *thread, enum kernel_holdings holdings)
{
    if (holdings >= HOLDS_RINGS)
        munmap(thread->page, mapped_bytes());
    if (holdings == HOLDS_EVENTS)
        close(thread->fd);
}

/* The threads that were busy a moment ago need not wait for a sample. Any thread will do to find
 * out whether the kernel refuses. */
static void begin(struct target *target)
{
    struct kernel_stacks *const stacks = &target->kernel_stacks;
    stacks->latest = pages_allocate(PLACES * sizeof *stacks->latest);
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        if (stacks->latest && (count_followed(stacks) == 0 ||
                               target->gatherer->now_ns - thread->sampled_ns < IDLE_NS))
            follow(target, thread->tid);
}

int64_t kernel_stacks_tick(struct target *target)
{
    struct kernel_stacks *const stacks = &target->kernel_stacks;
    const int64_t now_ns = target->gatherer->now_ns;
    if (!target->gatherer->demand.kernel) {
        kernel_stacks_free(target, HOLDS_EVENTS);
        return NO_DEADLINE;
    }
    if (!stacks->latest)
        begin(target);
    struct followed *const list = stacks->followed.data;
    size_t kept = 0;
    for (size_t i = 0; i < count_followed(stacks); i++) {
        read_until(stacks, &list[i], target->drained_ns);
        if (now_ns - list[i].sampled_ns < IDLE_NS)
            list[kept++] = list[i];
        else
            release(&list[i], HOLDS_EVENTS);
    }
    stacks->followed.size = kept * sizeof *list;
    return kept > 0 ? now_ns + INTERVAL_NS : NO_DEADLINE;
}

void kernel_stacks_free(struct target *target, enum kernel_holdings holdings)
{
    struct kernel_stacks *const stacks = &target->kernel_stacks;
    for (size_t i = 0; i < count_followed(stacks); i++)
        release((const struct followed *)stacks->followed.data + i, holdings);
    buffer_free(&stacks->followed);
    pages_free(stacks->latest, PLACES * sizeof *stacks->latest);
    *stacks = (struct kernel_stacks){0};
}
