/* Runs in signal handlers: of the C library it uses only sigaction. */
#include "collector/capture/errands.h"

#include "collector/capture/heap.h"
#include "collector/capture/timers.h"

/* One that has yet to say its id could be the very thread. */
static bool is_unknown(const struct registry *registry, pid_t tid)
{
    FOR_EACH_THREAD (registry, thread)
        if (thread_state(registry, thread) == THREAD_STARTING ||
            (thread_state(registry, thread) != THREAD_FREE && thread->slot->tid == tid))
            return false;
    return true;
}

static void adopt(struct registry *registry, pid_t tid, bool may_signal)
{
    if (!lock_try(&registry->adopting))
        return;
    const int64_t now_ns = is_unknown(registry, tid) ? thread_cpu_ns(tid) : -1;
    struct thread *const thread = now_ns >= 0 ? thread_claim(registry) : NULL;
    if (thread) {
        thread->slot->foreign = true;
        thread->slot->tid = tid;
        slot_set_name(thread->slot, "");
        if (tid == registry->pid)
            thread_set_main_stack(thread);
        const bool locked = lock_try(&thread->slot->lock);
        thread_set_state(thread, THREAD_LIVE);
        if (locked) {
            timer_start(thread, now_ns, now_ns, may_signal);
            lock_release(&thread->slot->lock);
        }
    }
    lock_release_tried(&registry->adopting);
}

/* Returns whether its place is to be freed. */
static bool run_locked(struct thread *thread, union errand errand)
{
    struct thread_slot *const slot = thread->slot;
    const enum thread_state state = thread_state(thread->registry, thread);
    const int64_t now_ns = thread_cpu_ns(slot->tid);
    if (errand.kind == ERRAND_CLEAR_UP) {
        if (now_ns >= 0 || (state != THREAD_ENDED && !(state == THREAD_LIVE && slot->foreign)))
            return false;
        timer_remove(thread);
        thread_set_state(thread, THREAD_FREE);
        return true;
    }
    if (now_ns < 0 || state != THREAD_LIVE)
        return false;
    slot->unsampled_ns += slot_settle(slot, now_ns);
    if (errand.kind == ERRAND_STOP_TIMER)
        timer_remove(thread);
    else
        timer_start(thread, now_ns, now_ns, errand.may_signal);
    return false;
}

static void run_on_slot(struct registry *registry, union errand errand)
{
    struct thread *const thread = &registry->threads[errand.slot % THREADS_MAX];
    if (thread_state(registry, thread) == THREAD_FREE || !lock_try(&thread->slot->lock))
        return;
    const bool gone = run_locked(thread, errand);
    lock_release(&thread->slot->lock);
    if (gone)
        thread_release(thread);
}

void errand_run(struct registry *registry, union errand errand)
{
    switch (errand.kind) {
    case ERRAND_ADOPT:
        adopt(registry, errand.tid, errand.may_signal);
        break;
    case ERRAND_GUARD_OVERFLOW:
        registry->guard_signal_overflow();
        registry->channel->overflow_guarded = true;
        break;
    case ERRAND_GROW_HEAP:
        live_table_grow(&pprofd_private_heap.blocks);
        break;
    default:
        run_on_slot(registry, errand);
    }
}

void errands_run_posted(struct registry *registry)
{
    struct channel *const channel = registry->channel;
    if (LIKELY(!atomic_load_explicit(&channel->errands_posted, memory_order_relaxed)) ||
        channel->stopped ||
        !atomic_exchange_explicit(&channel->errands_posted, false, memory_order_acquire))
        return;
    for (size_t i = 0; i < ERRANDS_MAX; i++) {
        const union errand errand = {.word = atomic_exchange(&channel->errands[i], 0)};
        if (errand.word != 0)
            errand_run(registry, errand);
    }
}

void errands_after_fork(struct registry *registry)
{
    lock_release_tried(&registry->adopting);
}
