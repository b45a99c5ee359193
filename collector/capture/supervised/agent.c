#include "collector/capture/supervised/agent.h"

#include "collector/base/buffer.h"
#include "collector/base/libc.h"
#include "collector/base/preload_form.h"
#include "collector/base/raw_syscall.h"
#include "collector/capture/errands.h"
#include "collector/capture/profiling.h"
#include "collector/capture/supervised/export.h"
#include "collector/capture/supervised/inherited_rules.h"
#include "collector/capture/supervised/join.h"
#include "collector/capture/supervised/tracer_thread.h"

#include <errno.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#ifdef __GLIBC__
#include <sys/single_threaded.h>
#endif

enum {
    FIRST_RING_INTERVAL_NS = MILLISECOND_NS,
    LAST_RING_INTERVAL_NS = 16 * MILLISECOND_NS,
    GOODBYE_WAIT_NS = 500 * MILLISECOND_NS,
    CENSUS_WAIT_NS = 250 * MILLISECOND_NS,
    SIGNAL_WAIT_NS = 2 * SECOND_NS,
    SIGNAL_PAUSE_NS = 20 * MICROSECOND_NS,
};

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static struct {
    struct agent_host host;
    struct registry *registry;
    struct family_key key;
    const uint32_t *doorbell;
    const struct link_map *last_at_start; /* the last library that came with the program */
    uint64_t image;
    int64_t period_at_fork_ns;
    int join_error;
    /* The ticket of a call that was not answered in time. Nothing waits again until it has been. */
    _Atomic uint32_t overdue;
} supervisor;

bool supervised_is_wanted(void)
{
    return secure_getenv(SUPERVISOR_VARIABLE) != NULL;
}

static bool is_answered(const struct channel *channel, uint32_t ticket)
{
    return (int32_t)(channel->answered - ticket) >= 0;
}

static bool await_answer(struct channel *channel, uint32_t ticket, int64_t timeout_ns)
{
    const int64_t deadline_ns = monotonic_ns() + timeout_ns;
    for (int64_t interval_ns = FIRST_RING_INTERVAL_NS;
         is_answered(channel, supervisor.overdue) && doorbell_is_attended(supervisor.doorbell);
         interval_ns = MINIMUM(2 * interval_ns, (int64_t)LAST_RING_INTERVAL_NS)) {
        if (counter_await(&channel->answered, ticket, interval_ns))
            break;
        if (monotonic_ns() >= deadline_ns)
            supervisor.overdue = ticket;
        doorbell_ring(supervisor.doorbell);
    }
    return is_answered(channel, ticket);
}

static const struct link_map *last_library(void)
{
    const struct link_map *map = _r_debug.r_map;
    while (map && map->l_next)
        map = map->l_next;
    return map;
}

/* It stops short of later libraries, since under musl the caller does not hold the loader's lock.
 */
static bool has_loaded_more(void)
{
    const struct link_map *map = _r_debug.r_map;
    while (map && map != supervisor.last_at_start)
        map = map->l_next;
    return !map || map->l_next;
}

static bool call(uint32_t calls, int64_t timeout_ns)
{
    struct channel *const channel = registry_channel(supervisor.registry);
    if (!channel)
        return false;
    /* The program and its own libraries are still being started, and most programs end before the
     * gatherer needs to look at them. */
    if (calls == CALL_SCAN && !has_loaded_more())
        return true;
    atomic_fetch_or(&channel->calls, calls);
    const uint32_t ticket = atomic_fetch_add(&channel->asked, 1) + 1;
    doorbell_ring(supervisor.doorbell);
    return timeout_ns == 0 || await_answer(channel, ticket, timeout_ns);
}

/* Hard to guess, since it lets a child claim what the gatherer knows of its parent. */
static uint64_t new_image_number(void)
{
    const void *const entropy = (const void *)getauxval(AT_RANDOM);
    /* The C library makes its canaries of these bytes, so only half as many bits are kept. */
    const uint64_t run = entropy ? hash_bytes(entropy, 16) << 32 : 0;
    return hash_word(hash_word(run + (uint64_t)monotonic_ns()) +
                     (uint64_t)supervisor.registry->pid) |
           1;
}

static int join(int channel_fd, uint64_t parent_image)
{
    supervisor.image = new_image_number();
    supervisor.overdue = 0;
    /* The heap may rise and fall before the gatherer has seen the channel and set the real mark. */
    supervisor.registry->channel->heap.peak_bytes = (int64_t)supervisor.key.wants_peaks;
    return join_supervisor(&supervisor.key, supervisor.doorbell, channel_fd,
                           (struct hello){.image = supervisor.image,
                                          .parent_image = parent_image,
                                          .generation = supervisor.registry->channel->generation});
}

static int make_fork_flag(void)
{
    if (supervisor.registry->has_shared_channel)
        return 0;
    const size_t size = (size_t)getpagesize();
    _Atomic bool *const page = pages_allocate(size);
    if (!page || RAW_SYSCALL(SYS_madvise, page, size, MADV_WIPEONFORK) < 0) {
        pages_free((void *)page, size);
        return -ENOMEM;
    }
    supervisor.registry->has_shared_channel = page;
    supervisor.registry->supervised = true;
    return 0;
}

/* Threads that other libraries' constructors started need a thread of ours to adopt them, and the
 * caller may be about to sleep for good. */
static void adopt_earlier_threads(void)
{
    enum { LINKS_WITH_ONE_THREAD = 3 };
    struct stat tasks;
#ifdef __GLIBC__
    if (__libc_single_threaded)
        return;
#endif
    if (stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > LINKS_WITH_ONE_THREAD &&
        call(CALL_OPEN_FILES, CENSUS_WAIT_NS))
        errands_run_posted(supervisor.registry);
}

/* After pprofd_stop no thread has a timer, so none would come to run the gatherer's errands. */
static void restart_timers(void)
{
    FOR_EACH_THREAD (supervisor.registry, thread)
        if (thread_state(supervisor.registry, thread) == THREAD_LIVE &&
            thread->slot->timer == NO_TIMER && !thread->slot->foreign)
            errand_run(supervisor.registry, (union errand){{ERRAND_START_TIMER, .may_signal = true,
                                                            .slot = thread->number}});
}

/* The doorbell is in glibc's build of the library. Where that cannot be mapped, this gives a page
 * on which nobody waits, and the gatherer hears nothing until it next looks. */
static const void *find_doorbell_page(const struct agent_host *host)
{
    static const void *page;
    if (IS_GLIBC || page)
        return page ? page : &__ehdr_start;
    CLEANUP(program_file_close)
    const int fd = preload_open_library(host->library_directory, MAIN_LIBRARY_STEM GLIBC_ENDING);
    const long mapped = RAW_SYSCALL(CALL_MMAP, NULL, DOORBELL_BYTES, PROT_READ, MAP_PRIVATE, fd, 0);
    return page = raw_failed(mapped) ? &__ehdr_start : (const void *)mapped;
}

/* A process that cannot join says nothing: the gatherer finds it anyway, and tells of it in the
 * profiles. */
static int start(const struct settings *settings, const struct agent_host *host,
                 struct thread **self, struct reason *why)
{
    why->text[0] = '\0';
    supervisor.registry = host->registry;
    if (!family_key_parse(secure_getenv(SUPERVISOR_VARIABLE), NULL, &supervisor.key) ||
        host->signal_is_displaced() || join_may_be_fatal(&supervisor.key) || make_fork_flag() < 0)
        return -ENOTCONN;
    supervisor.host = *host;
    supervisor.doorbell = doorbell_find(find_doorbell_page(host), &supervisor.key);
    supervisor.last_at_start = last_library();

    struct channel *channel = registry_channel(supervisor.registry);
    const bool first = !channel;
    int fd = -1;
    if (first && !(channel = join_make_channel(NULL, &fd)))
        return -ENOMEM;
    if (first) {
        tracer_thread_after_fork();
        inherited_rules_forget(supervisor.registry);
    }
    channel->stopped = channel->refuses_signals = false;
    profiling_begin(supervisor.registry, channel, SECOND_NS / settings->hz, first, self);
    /* The event that has errands run cannot wait for an errand. */
    errand_run(supervisor.registry, (union errand){{.kind = ERRAND_GUARD_OVERFLOW}});
    if (first)
        supervisor.join_error = join(fd, 0);
    if (supervisor.join_error < 0) {
        profiling_end(supervisor.registry);
        return supervisor.join_error;
    }
    tracer_thread_start(host, channel);
    restart_timers();
    adopt_earlier_threads();
    return 0;
}

/* A gatherer that is running may be slow to send its signal. One that is not is not waited for.
 * Returns false if it may yet send one. */
static bool refuse_signals(struct channel *channel)
{
    const struct timespec pause = timespec_from_ns(SIGNAL_PAUSE_NS);
    const int64_t deadline_ns = monotonic_ns() + SIGNAL_WAIT_NS;
    channel->refuses_signals = true;
    while (channel->signalling) {
        if (!doorbell_is_attended(supervisor.doorbell) || monotonic_ns() >= deadline_ns)
            return false;
        raw_sleep(&pause);
    }
    return true;
}

/* What is in the rings outlives the process, but its mappings and its clocks do not. */
static bool gatherer_needs_goodbye(const struct channel *channel)
{
    return channel->pending || channel->gathering || channel->used > 1 || channel->events_open ||
           channel->errand_event_open || channel->wants_goodbye || channel->heap.peak_bytes > 0 ||
           channel->threads[0].charged_ns > 0;
}

static bool depart(enum departure departure)
{
    struct channel *const channel = registry_channel(supervisor.registry);
    if (!channel)
        return true;
    /* The handler must stay while a signal may come, and only the gatherer can close events. */
    bool is_quiet = refuse_signals(channel);
    /* A shorter wait that ran out must not cost the last chance to have the mappings read. */
    if (departure == DEPART_EXIT && channel->rules.generation != channel->generation)
        supervisor.overdue = channel->answered;
    if (gatherer_needs_goodbye(channel) && !call(CALL_GOODBYE, GOODBYE_WAIT_NS))
        is_quiet &= !channel->events_open && !channel->errand_event_open;
    if (departure != DEPART_STOP && departure != DEPART_LAST_THREAD)
        return false;
    channel->stopped = true;
    export_cut_short(channel, supervisor.doorbell);
    profiling_end(supervisor.registry);
    return tracer_thread_stop() && is_quiet;
}

static void exec_failed(void)
{
    struct channel *const channel = registry_channel(supervisor.registry);
    if (channel)
        channel->refuses_signals = false;
}

/* Its one thread blocks every signal. */
static void own_thread_signalled(bool by_host)
{
    (void)by_host;
}

static int start_tracer_thread(void)
{
    struct channel *const channel = registry_channel(supervisor.registry);
    /* Without it, the tracers' frames have no names, and say so. */
    if (channel)
        tracer_thread_start(&supervisor.host, channel);
    return 0;
}

static void tracer_added(void)
{
    start_tracer_thread();
}

static int write_profile(int fd, const char *name, unsigned milliseconds)
{
    struct channel *const channel = registry_channel(supervisor.registry);
    return channel ? export_write(channel, supervisor.doorbell, fd, name, milliseconds) : -ENOTCONN;
}

static bool before_fork(bool confined)
{
    const struct channel *const channel = registry_channel(supervisor.registry);
    if (channel)
        supervisor.period_at_fork_ns = channel->timers.period_ns;
    if (!channel || confined)
        return false;
    inherited_rules_before_fork(supervisor.registry);
    return true;
}

static void nothing(void)
{
}

/* The new channel takes the place of the parent's, in case the fork was made by a signal handler
 * that interrupted our own code. */
static void after_fork_in_child(struct thread **self)
{
    int fd;
    tracer_thread_after_fork();
    struct channel *const channel = join_may_be_fatal(&supervisor.key)
                                        ? NULL
                                        : join_make_channel(supervisor.registry->channel, &fd);
    if (!channel) {
        supervisor.join_error = -ENOTCONN;
        *self = NULL;
        return;
    }
    profiling_after_fork(supervisor.registry, channel, supervisor.period_at_fork_ns, self);
    inherited_rules_after_fork(supervisor.registry);
    supervisor.join_error = join(fd, supervisor.image);
}

static int start_in_child(void)
{
    if (supervisor.join_error < 0 && registry_channel(supervisor.registry))
        profiling_end(supervisor.registry);
    return supervisor.join_error < 0 ? supervisor.join_error : start_tracer_thread();
}

static bool step_aside(void)
{
    return tracer_thread_is_running() && tracer_thread_stop();
}

const struct agent_module supervised_agent = {
    .version = PACKAGE_VERSION,
    .start = start,
    .depart = depart,
    .exec_failed = exec_failed,
    .call = call,
    .own_thread_signalled = own_thread_signalled,
    .tracer_added = tracer_added,
    .write_profile = write_profile,
    .before_fork = before_fork,
    .after_fork_in_parent = nothing,
    .after_fork_in_child = after_fork_in_child,
    .start_in_child = start_in_child,
    .open_files = nothing,
    .before_chroot = nothing,
    .capabilities_differ = tracer_thread_is_running,
    .step_aside = step_aside,
    .step_back = start_tracer_thread,
};
