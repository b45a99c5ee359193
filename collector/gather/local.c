#include "collector/gather/local.h"

#include "collector/gather/census.h"
#include "collector/gather/cpu_timers.h"
#include "collector/gather/drain.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

enum {
    WALL_ROUND_NS = 300 * MICROSECOND_NS,
    REQUESTS_ALWAYS_ALLOWED = 2, /* more must fit in the budget of timers */
};

static struct local_target *local_of(struct target *target)
{
    return (struct local_target *)target;
}

static int64_t thread_cpu_ns(struct target *target, pid_t tid)
{
    (void)target;
    return clock_ns(thread_cpu_clock(tid));
}

/* The gatherer's thread comes last. */
static void count_own_time(struct local_target *local)
{
    for (size_t i = OWN_THREADS_MAX; i-- > 0;) {
        const pid_t tid = local->target.own_threads[i];
        const int64_t now_ns = tid ? clock_ns(thread_cpu_clock(tid)) : -1;
        if (now_ns < 0)
            continue;
        const int64_t spent_ns = now_ns - (tid == local->own_tids[i] ? local->own_ns[i] : 0);
        local->target.gatherer->counters.values[COUNTER_PROFILER_NS] += (uint64_t)spent_ns;
        local->own_total_ns += spent_ns;
        local->own_tids[i] = tid;
        local->own_ns[i] = now_ns;
    }
}

static bool read_times(struct target *target, struct cpu_times *times)
{
    /* In this order, the time that the kernel takes to add up many threads is in neither. */
    count_own_time(local_of(target));
    const int64_t own_ns = local_of(target)->own_total_ns;
    const int64_t process_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    *times = (struct cpu_times){.exact_ns = process_ns - own_ns, .own_ns = own_ns};
    return true;
}

static void refresh_code(struct target *target)
{
    unwinder_refresh(&target->unwinder);
}

static int request_stack(struct target *target, struct target_thread *thread, enum urgency urgency)
{
    struct local_target *const local = local_of(target);
    if (thread->slot == NO_SLOT ||
        local->open_requests >= MAXIMUM(cpu_timers_spare(target), (int)REQUESTS_ALWAYS_ALLOWED) ||
        !census_may_signal(target, thread))
        return NO_REQUEST;
    const int timer =
        local->capture->request_stack(local->registry, thread->slot, thread->tid, urgency);
    local->open_requests += timer >= 0;
    return timer < 0 ? NO_REQUEST : timer;
}

static void end_request(struct target *target, uint16_t slot, int request, bool withdrawn)
{
    const struct local_target *const local = local_of(target);
    local->capture->end_request(local->registry, slot, &request, withdrawn);
    local_of(target)->open_requests--;
}

static void run_errand(struct target *target, union errand errand)
{
    const struct local_target *const local = local_of(target);
    local->capture->run_errand(local->registry, errand);
}

static const struct pprofd_tracer *tracer(struct target *target, size_t number)
{
    const struct local_target *const local = local_of(target);
    return local->capture->tracer(local->registry, number);
}

static uint32_t block_limit(struct target *target)
{
    return live_table_limit(local_of(target)->capture->blocks);
}

static bool read_block(struct target *target, uint32_t slot, struct live_block *block)
{
    return live_table_read(local_of(target)->capture->blocks, slot, block);
}

static uint32_t block_changes(struct target *target)
{
    return local_of(target)->capture->blocks->changes;
}

static bool parent_lives(struct target *target)
{
    const struct local_target *const local = local_of(target);
    return local->parent != 0 && getppid() == local->parent &&
           !(local->parent_has_left && *local->parent_has_left);
}

static const struct target_operations operations = {
    .threads_max = THREADS_MAX,
    .wall_round_ns = WALL_ROUND_NS,
    .thread_cpu_ns = thread_cpu_ns,
    .read_times = read_times,
    .refresh_code = refresh_code,
    .drain = drain_in_passing,
    .tick = cpu_timers_tick,
    .flush = cpu_timers_flush,
    .request_stack = request_stack,
    .end_request = end_request,
    .run_errand = run_errand,
    .tracer = tracer,
    .block_limit = block_limit,
    .read_block = read_block,
    .block_changes = block_changes,
    .parent_lives = parent_lives,
};

int local_open(struct local_target *local, struct gatherer *gatherer,
               const struct capture_calls *capture, struct registry *registry, int64_t delay_ns)
{
    struct target *const target = &local->target;
    struct address_space *const space = &target->unwinder.space;
    if (!target->channel && !(target->channel = pages_allocate(sizeof *target->channel)))
        return -ENOMEM;
    local_set_left(local, false);
    local->capture = capture;
    local->registry = registry;
    target->operations = &operations;
    target->gatherer = gatherer;
    target->pid = target->inner_pid = getpid();
    target->alive = 1;
    space->rules.cache = &target->channel->rules;
    space->root = AT_FDCWD;
    space->maps = -1;
    space->is_own = true;
    /* Not "self", which has no mappings once the main thread has ended. */
    strcpy(space->directory, "thread-self");
    return target_open(target, &target->channel->generation, delay_ns);
}

void local_take_over(struct local_target *local)
{
    struct address_space *const space = &local->target.unwinder.space;
    local->target.own_threads[0] = space->pid = space->memory.tid = gettid();
    space->proc = local->target.gatherer->proc;
}

static void forget_own_threads(struct local_target *local)
{
    memset(local->own_tids, 0, sizeof local->own_tids);
    local->own_total_ns = 0;
    local->open_requests = 0;
    for (size_t i = 0; i < OWN_THREADS_MAX; i++)
        local->target.own_threads[i] = 0;
}

void local_stop(struct local_target *local)
{
    struct target *const target = &local->target;
    /* The descriptors have gone with the gatherer's thread, and their numbers are the host's. */
    signallers_forget(target);
    kernel_stacks_free(target, HOLDS_RINGS);
    target->channel->events_open = false;
    target_stop(target);
    heap_free(&target->heap);
    rule_cache_forget(&target->unwinder.space.rules, 0, UINT64_MAX);
    target->balance = (struct cpu_balance){0};
    forget_own_threads(local);
}

void local_set_left(struct local_target *local, bool has_left)
{
    if (local->has_left)
        *local->has_left = has_left;
}

void local_before_fork(struct local_target *local)
{
    if (local->has_left || !heap_is_on(&local->target))
        return;
    void *const flag = mmap(NULL, sizeof *local->has_left, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    local->has_left = flag == MAP_FAILED ? NULL : flag;
}

void local_after_fork(struct local_target *local)
{
    if (local->parent_has_left)
        munmap((void *)local->parent_has_left, sizeof *local->parent_has_left);
    local->parent_has_left = atomic_exchange(&local->has_left, NULL);
    local->parent = local->target.pid;
    local->target.pid = local->target.inner_pid = getpid();
    forget_own_threads(local);
    target_after_fork(&local->target);
}
