/* A thread's `freeze` word holds a phase and the id of the thread that asked:
 *
 *   IDLE or LAPSED -> ASKED     by a freezer, which then sends the signal
 *   ASKED -> IDLE               by the freezer, giving up
 *   ASKED -> FROZEN             by the handler, having stored the registers
 *   FROZEN -> IDLE              by the freezer, thawing
 *   FROZEN -> LAPSED            by the handler, when no thaw came
 *
 * Each step is a sequentially consistent exchange, so only one side wins a race, and the registers
 * are published with FROZEN. Runs in signal handlers: of the C library it uses only clock_gettime.
 */
#include "collector/capture/freeze.h"

#include "collector/base/clock.h"
#include "collector/base/raw_syscall.h"
#include "collector/capture/thread_signal.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>

enum phase { IDLE, ASKED, FROZEN, LAPSED };

enum {
    PHASE_BITS = 2,
    ANSWER_WAIT_NS = SECOND_NS,
    FROZEN_NS_MAX = SECOND_NS,
    CHECK_INTERVAL_NS = 10 * MILLISECOND_NS, /* whether the thread is still there */
};

static uint32_t word_of(pid_t freezer, enum phase phase)
{
    return (uint32_t)freezer << PHASE_BITS | phase;
}

static enum phase phase_of(uint32_t word)
{
    return word & ((1U << PHASE_BITS) - 1);
}

static bool step(struct thread *thread, uint32_t from, uint32_t to)
{
    return atomic_compare_exchange_strong(&thread->freeze, &from, to);
}

static long sleep_while(_Atomic uint32_t *word, uint32_t value, int64_t timeout_ns)
{
    const struct timespec timeout = timespec_from_ns(timeout_ns);
    return RAW_SYSCALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &timeout);
}

static void wake(_Atomic uint32_t *word)
{
    RAW_SYSCALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static bool exists(pid_t tid)
{
    return RAW_SYSCALL(SYS_tgkill, RAW_SYSCALL(SYS_getpid), tid, 0) == 0;
}

void freeze_answer(struct thread *thread, const ucontext_t *context)
{
    const uint32_t asked = thread->freeze;
    if (phase_of(asked) != ASKED || thread_may_be_confined(thread))
        return;
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        atomic_store_explicit(&thread->frozen_registers[i], context_register(context, i),
                              memory_order_relaxed);
    const uint32_t frozen = asked - ASKED + FROZEN;
    if (!step(thread, asked, frozen))
        return;
    wake(&thread->freeze);
    const int64_t deadline_ns = monotonic_ns() + FROZEN_NS_MAX;
    for (int64_t left_ns; thread->freeze == frozen && (left_ns = deadline_ns - monotonic_ns()) > 0;)
        sleep_while(&thread->freeze, frozen, left_ns);
    step(thread, frozen, asked - ASKED + LAPSED);
}

/* Returns once the word has changed, or else with the reason for giving up. */
static int signal_and_wait(struct thread *thread, pid_t tid, uint32_t asked)
{
    int timer = thread_signal_send(thread, tid, SIGNAL_FREEZE, AT_ONCE);
    int error = timer;
    for (const int64_t deadline_ns = monotonic_ns() + ANSWER_WAIT_NS;
         error >= 0 && thread->freeze == asked;) {
        if (sleep_while(&thread->freeze, asked, CHECK_INTERVAL_NS) == 0)
            continue;
        if (thread_state(thread->registry, thread) != THREAD_LIVE || thread->slot->tid != tid ||
            !exists(tid))
            error = -ESRCH;
        else if (!thread->registry->freezes.allowed)
            error = -ENOTCONN;
        else if (monotonic_ns() >= deadline_ns)
            error = -ETIMEDOUT;
    }
    thread_signal_end(&timer);
    return MINIMUM(error, 0);
}

static int freeze_slot(struct thread *thread, pid_t tid, pid_t self, struct registers *registers)
{
    const uint32_t before = thread->freeze, asked = word_of(self, ASKED);
    if (phase_of(before) == ASKED || phase_of(before) == FROZEN || !step(thread, before, asked))
        return -EBUSY;
    /* Two threads that froze each other would both stand for the full second. */
    const struct thread *const own = thread_find(thread->registry, self);
    const int error =
        own && own->freeze == word_of(tid, ASKED) ? -EDEADLK : signal_and_wait(thread, tid, asked);
    if (step(thread, asked, IDLE))
        return error;
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        registers->values[i] = thread->frozen_registers[i];
    if (thread->freeze == word_of(self, FROZEN))
        return 0;
    /* Unless the freeze has lapsed already, the word was cleared for the slot's next thread. */
    return step(thread, word_of(self, LAPSED), IDLE) ? -ETIMEDOUT : -ESRCH;
}

int freeze_thread(struct registry *registry, pid_t tid, struct registers *registers,
                  struct thread **frozen)
{
    const pid_t self = (pid_t)RAW_SYSCALL(SYS_gettid);
    if (tid == self)
        return -EDEADLK;
    struct thread *const thread =
        tid > 0 && registry_channel(registry) ? thread_find(registry, tid) : NULL;
    if (!thread)
        return -ESRCH;
    if (thread_may_be_confined(thread))
        return -EPERM;
    registry->freezes.asking++;
    const int error =
        registry->freezes.allowed ? freeze_slot(thread, tid, self, registers) : -ENOTCONN;
    if (--registry->freezes.asking == 0 && !registry->freezes.allowed)
        wake(&registry->freezes.asking);
    if (error == 0)
        *frozen = thread;
    return error;
}

int freeze_thaw(struct registry *registry, pid_t tid)
{
    const pid_t self = (pid_t)RAW_SYSCALL(SYS_gettid);
    struct thread *const thread =
        tid > 0 && registry_channel(registry) ? thread_find(registry, tid) : NULL;
    if (!thread)
        return -ESRCH;
    if (!step(thread, word_of(self, FROZEN), IDLE))
        return step(thread, word_of(self, LAPSED), IDLE) ? -ETIMEDOUT : -EINVAL;
    wake(&thread->freeze);
    return 0;
}

void freeze_allow(struct registry *registry)
{
    registry->freezes.allowed = true;
}

void freeze_forbid(struct registry *registry)
{
    registry->freezes.allowed = false;
    const int64_t deadline_ns = monotonic_ns() + ANSWER_WAIT_NS + FROZEN_NS_MAX;
    for (uint32_t count; (count = registry->freezes.asking) > 0 && monotonic_ns() < deadline_ns;)
        sleep_while(&registry->freezes.asking, count, CHECK_INTERVAL_NS);
}

void freeze_after_fork(struct registry *registry)
{
    registry->freezes.asking = 0;
}
