#include "collector/capture/thread_life.h"

#include "collector/base/clock.h"
#include "collector/base/libc.h"
#include "collector/base/raw_syscall.h"
#include "collector/capture/capture.h"
#include "collector/capture/signal_stack.h"
#include "collector/capture/timers.h"

#include <sys/prctl.h>

enum {
    ROOT_FRAMES_BYTES = 1024, /* room for the C library's frames above a thread's function */
    LOCK_WAIT_NS = 20 * MILLISECOND_NS,
    /* A thread's clock runs on through exec. More than this is an earlier program's time. */
    START_UP_NS_MAX = 20 * MILLISECOND_NS,
};

static void install_signal_stack(const struct thread *thread)
{
    const stack_t stack = {.ss_sp = thread->signal_stack, .ss_size = SIGNAL_STACK_BYTES};
    RAW_SYSCALL(SYS_sigaltstack, &stack, NULL);
}

static void go_live(struct thread *thread, int64_t origin_ns, int64_t now_ns)
{
    thread->began_ns = monotonic_ns();
    thread->slot->tid = (pid_t)RAW_SYSCALL(SYS_gettid);
    /* In this order, a name given by its creator is either read here or finds the slot. */
    thread->slot->handle = (uintptr_t)pthread_self();
    char name[THREAD_NAME_MAX] = "";
    RAW_SYSCALL(SYS_prctl, PR_GET_NAME, name);
    slot_set_name(thread->slot, name);
    /* Without the lock it starts with no timer, and the gatherer gives it one. */
    const bool locked = lock_take_within(&thread->slot->lock, LOCK_WAIT_NS);
    thread_set_state(thread, THREAD_LIVE);
    if (locked) {
        timer_start(thread, origin_ns, now_ns, true);
        lock_release(&thread->slot->lock);
    }
}

void thread_learn_layout(struct registry *registry, pthread_t other)
{
    pthread_attr_t attributes;
    if (registry->pointer_above_handle == 0 || registry->top_above_handle != 0 ||
        pthread_getattr_np(other, &attributes) != 0)
        return;
    void *low;
    size_t size;
    if (pthread_attr_getstack(&attributes, &low, &size) == 0)
        registry->top_above_handle = (uintptr_t)low + size - (uintptr_t)other;
    pthread_attr_destroy(&attributes);
}

/* For any thread but the main one. Under glibc it calls malloc. */
static void ask_for_own_stack(struct thread *thread)
{
    pthread_attr_t attributes;
    void *low;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    /* glibc's figure includes the thread's control block. */
    if (pthread_attr_getstack(&attributes, &low, &size) == 0)
        slot_set_stack(thread->slot, (uintptr_t)low,
                       IS_GLIBC ? (uintptr_t)pthread_self() : (uintptr_t)low + size);
    pthread_attr_destroy(&attributes);
}

/* glibc puts a thread's control block at the top of its stack, on some processors with thread-local
 * storage above it. */
static uint64_t stack_bottom(const struct registry *registry, size_t stack_size)
{
    const uint64_t above = registry->top_above_handle;
    const uint64_t top = (uintptr_t)pthread_self() + MAXIMUM(above, 1);
    return ROUND_UP(top, (uint64_t)getpagesize()) - stack_size;
}

struct thread *thread_prepare(struct registry *registry, const struct thread_start *start)
{
    struct thread *const thread = registry_channel(registry) ? thread_claim(registry) : NULL;
    if (thread) {
        thread->start = *start;
        thread->slot->start_address = (uintptr_t)start->routine;
    }
    return thread;
}

struct thread_start thread_begin(struct thread *thread, const void *frame)
{
    struct registry *const registry = thread->registry;
    /* With no thread of the profiler's own, this is the first that can be measured. */
    if (registry->supervised)
        thread_learn_layout(registry, pthread_self());
    if (IS_GLIBC)
        slot_set_stack(thread->slot, stack_bottom(registry, thread->start.stack_size),
                       MINIMUM((uintptr_t)frame + ROOT_FRAMES_BYTES, (uintptr_t)pthread_self()));
    else
        ask_for_own_stack(thread);
    install_signal_stack(thread);
    go_live(thread, 0, 0);
    if (!registry->root_shown && !atomic_exchange(&registry->root_shown, true) &&
        capture_begin(thread, RECORD_THREAD_ROOT))
        registry->root_shown = capture_caller(thread, NULL);
    return thread->start;
}

static void find_own_stack(struct thread *thread)
{
    if (gettid() == getpid())
        thread_set_main_stack(thread);
    else
        ask_for_own_stack(thread);
}

/* The gatherer of an earlier run may have given it a slot. */
static struct thread *claim_own(struct registry *registry)
{
    const pid_t tid = gettid();
    FOR_EACH_THREAD (registry, thread)
        if (thread_state(registry, thread) == THREAD_LIVE && thread->slot->foreign &&
            thread->slot->tid == tid) {
            thread->slot->foreign = false;
            return thread;
        }
    return thread_claim(registry);
}

struct thread *thread_enrol(struct registry *registry, struct thread *thread, bool from_birth)
{
    if (!thread) {
        thread = claim_own(registry);
        if (!thread)
            return NULL;
        /* A forked child's only thread looks like a main thread, but may not be on its stack. The
         * main stack's bounds are still true, and other stacks are read with care. */
        find_own_stack(thread);
    }
    stack_t present = {0};
    RAW_SYSCALL(SYS_sigaltstack, NULL, &present);
    if (present.ss_flags & SS_DISABLE || signal_stack_is_ours(&present))
        install_signal_stack(thread);
    const int64_t now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    go_live(thread, from_birth && now_ns < START_UP_NS_MAX ? 0 : now_ns, now_ns);
    return thread;
}

static void settle(struct thread *thread)
{
    if (thread->slot->period_ns == 0)
        return;
    const int64_t weight_ns = slot_settle(thread->slot, clock_ns(CLOCK_THREAD_CPUTIME_ID)) +
                              atomic_exchange(&thread->slot->unsampled_ns, 0);
    struct record *const record = weight_ns > 0 ? capture_begin(thread, PROFILE_CPU) : NULL;
    if (record) {
        record->values[0] = weight_ns;
        record->key = (uint64_t)thread->began_ns;
    }
    if (!record || !capture_unsampled(thread))
        thread->slot->unsampled_ns += weight_ns;
}

void thread_settle(struct thread *thread, bool before_exec)
{
    /* The next program will account for a young process from its birth. */
    if (!thread || !registry_channel(thread->registry) || thread->confined ||
        (before_exec && clock_ns(CLOCK_THREAD_CPUTIME_ID) < START_UP_NS_MAX / 4) ||
        !lock_take_within(&thread->slot->lock, LOCK_WAIT_NS))
        return;
    settle(thread);
    lock_release(&thread->slot->lock);
}

void thread_end(struct thread *thread)
{
    if (!registry_channel(thread->registry))
        return;
    if (thread->confined || !lock_take_within(&thread->slot->lock, LOCK_WAIT_NS)) {
        thread_set_state(thread, THREAD_ENDED);
        return;
    }
    timer_remove(thread);
    settle(thread);
    /* The next thread in this slot gets the same signal stack, so this one must be off it. */
    const stack_t none = {.ss_flags = SS_DISABLE};
    stack_t was = none;
    const bool off = RAW_SYSCALL(SYS_sigaltstack, &none, &was) == 0;
    if (off && !(was.ss_flags & SS_DISABLE) && !signal_stack_is_ours(&was))
        RAW_SYSCALL(SYS_sigaltstack, &was, NULL);
    thread_set_state(thread, off ? THREAD_FREE : THREAD_ENDED);
    lock_release(&thread->slot->lock);
    if (off)
        thread_release(thread);
}

void thread_renamed(const struct registry *registry, pthread_t handle, const char *name)
{
    if (!registry_channel(registry))
        return;
    FOR_EACH_THREAD (registry, thread)
        if (thread_state(registry, thread) != THREAD_FREE &&
            thread->slot->handle == (uintptr_t)handle)
            slot_set_name(thread->slot, name);
}

void thread_confined(struct registry *registry, struct thread *thread, bool confined)
{
    registry->any_confined += confined ? 1 : -1;
    if (thread)
        thread->confined = confined;
}
