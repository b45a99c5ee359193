#include "collector/capture/preload/threads.h"

#include "collector/base/valgrind.h"
#include "collector/capture/preload/signals.h"
#include "collector/capture/preload/waits.h"
#include "collector/capture/thread_life.h"

#include <link.h>

static pthread_key_t end_key;
static bool has_end_key;

/* The profiler's threads must not keep a process alive that has no other, and must not be the
 * ones to run its exit handlers, since they do not have its descriptors. */
static void on_thread_end(void *unused)
{
    (void)unused;
    QUIETLY;
    if (!is_confined() && library.pid != 0 && getpid() != library.pid)
        return;
    if (this_thread.slot) {
        this_thread.slot->confined |= is_confined();
        thread_end(this_thread.slot);
    }
    this_thread.slot = NULL;
    this_thread.counted = false;
    struct shield shield;
    if (atomic_fetch_sub(&library.thread_count, 1) == 1 &&
        library_enter(&shield, LONG_LOCK_WAIT_NS)) {
        library_stop(DEPART_LAST_THREAD);
        library_leave(&shield);
    }
}

static void watch_for_end(void)
{
    this_thread.counted = true;
    pthread_setspecific(end_key, &this_thread);
}

/* The first call is from the constructor, so there is no race to make the key. */
void threads_count_self(void)
{
    if (!has_end_key)
        has_end_key = pthread_key_create(&end_key, on_thread_end) == 0;
    if (this_thread.counted || !has_end_key)
        return;
    library.thread_count++;
    watch_for_end();
}

void threads_enrol_self(bool from_birth)
{
    QUIETLY;
    if (this_thread.slot || !has_end_key || library.registry.any_confined || !profiled_freely() ||
        !registry_channel(&library.registry))
        return;
    this_thread.slot = thread_enrol(&library.registry, NULL, from_birth);
    threads_count_self();
}

/* What a thread with no slot needs to know: one made before the start, or under a seccomp filter.
 * It is still counted, and inherits what its creator knew. */
struct ticket {
    _Atomic bool taken;
    bool confined;
    bool signal_barred;
    struct thread_start start;
};

enum { TICKETS = 256 };

static struct ticket tickets[TICKETS] LARGE_VARIABLE;

static bool is_ticket(const void *pass)
{
    return (uintptr_t)pass - (uintptr_t)tickets < sizeof tickets;
}

static struct thread_start redeem(struct ticket *ticket)
{
    const struct thread_start start = ticket->start;
    this_thread.confined = ticket->confined;
    this_thread.signal_barred = ticket->signal_barred;
    ticket->taken = false;
    return start;
}

/* A filter for all threads may have come while this one waited for its first turn. */
static struct thread_start take_slot(struct thread *slot, const void *frame)
{
    if (!is_confined()) {
        this_thread.slot = slot;
        return thread_begin(slot, frame);
    }
    const struct thread_start start = slot->start;
    thread_release(slot);
    return start;
}

/* Not inlined, so that its caller can jump to the thread's function and leave no frame. */
__attribute__((noinline)) static void begin(void *pass)
{
    const int saved_errno = errno;
    watch_for_end();
    const struct thread_start start =
        is_ticket(pass) ? redeem(pass) : take_slot(pass, __builtin_frame_address(0));
    this_thread.mask_adopted = start.mask_adopted;
    this_thread.mask_differs = start.mask_differs;
    if (!is_confined())
        masks_adopt();
    errno = saved_errno;
    this_thread.routine = start.routine;
    this_thread.argument = start.argument;
}

static void *run_pthread(void *pass)
{
    begin(pass);
    return this_thread.routine(this_thread.argument);
}

static int run_c11_thread(void *pass)
{
    begin(pass);
    return ((thrd_start_t)(void (*)(void))this_thread.routine)(this_thread.argument);
}

static struct ticket *take_ticket(const struct thread_start *start)
{
    for (struct ticket *ticket = tickets; ticket < tickets + TICKETS; ticket++) {
        if (atomic_exchange(&ticket->taken, true))
            continue;
        ticket->confined = this_thread.confined;
        ticket->signal_barred = this_thread.signal_barred;
        ticket->start = *start;
        return ticket;
    }
    return NULL;
}

/* A slot or a ticket for a new thread; null if it is to start unseen. */
static void *prepare(const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)
{
    library_prepare();
    if (!has_end_key || this_thread.own)
        return NULL;
    const int saved_errno = errno;
    pthread_attr_t defaults;
    sigset_t mask;
    if (!attributes)
        pthread_attr_init(&defaults);
    const bool inherits_mask = !attributes || pthread_attr_getsigmask_np(attributes, &mask) != 0;
    struct thread_start start = {.routine = routine,
                                 .argument = argument,
                                 .mask_adopted = inherits_mask && this_thread.mask_adopted,
                                 .mask_differs = this_thread.mask_differs};
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &start.stack_size);
    void *pass = profiled_freely() ? thread_prepare(&library.registry, &start) : NULL;
    if (!pass)
        pass = take_ticket(&start);
    library.thread_count += pass != NULL;
    errno = saved_errno;
    return pass;
}

__attribute__((always_inline)) static inline void created(const void *caller)
{
    QUIETLY;
    waits_thread_created(caller);
}

static void abandon(void *pass)
{
    library.thread_count--;
    if (is_ticket(pass))
        ((struct ticket *)pass)->taken = false;
    else
        thread_release(pass);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    void *const pass = prepare(attributes, routine, argument);
    const int error = pass ? REAL(pthread_create)(thread, attributes, run_pthread, pass)
                           : REAL(pthread_create)(thread, attributes, routine, argument);
    if (error == 0)
        created(__builtin_return_address(0));
    else if (pass)
        abandon(pass);
    return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    void *const pass = prepare(NULL, (void *(*)(void *))(void (*)(void))routine, argument);
    const int result = pass ? REAL(thrd_create)(thread, run_c11_thread, pass)
                            : REAL(thrd_create)(thread, routine, argument);
    if (result == thrd_success)
        created(__builtin_return_address(0));
    else if (pass)
        abandon(pass);
    return result;
}

void threads_renamed(pthread_t thread, const char *name)
{
    QUIETLY;
    if (profiled())
        thread_renamed(&library.registry, thread, name);
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    const int error = REAL(pthread_setname_np)(thread, name);
    if (error == 0)
        threads_renamed(thread, name);
    return error;
}

/* The profiler has at most three threads, so a place is long out of use when its turn comes. */
static struct own_start {
    void *(*routine)(void *);
    void *argument;
} own_starts[16];

static void *run_own(void *context)
{
    const struct own_start *const start = context;
    this_thread.own = true;
    return run_unreported(start->routine, start->argument);
}

/* Thread-local storage comes out of a thread's stack, and a host may have a great deal. */
static int add_tls_size(struct dl_phdr_info *info, size_t size, void *total)
{
    (void)size;
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += info->dlpi_phdr[i].p_memsz + info->dlpi_phdr[i].p_align;
    return 0;
}

int threads_create_own(pthread_t *thread, size_t stack_size, void *(*routine)(void *),
                       void *argument)
{
    static _Atomic unsigned starts;
    struct own_start *const start = &own_starts[starts++ % COUNT_OF(own_starts)];
    *start = (struct own_start){routine, argument};
    /* Worked out once, by the first start: a forked child must not take the loader's lock. */
    static size_t tls_size;
    if (tls_size == 0)
        dl_iterate_phdr(add_tls_size, &tls_size);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, ROUND_UP(stack_size + tls_size, 64 * KIB));
    sigset_t all, before;
    sigfillset(&all);
    REAL(pthread_sigmask)(SIG_SETMASK, &all, &before);
    const int error = REAL(pthread_create)(thread, &attributes, run_own, start);
    REAL(pthread_sigmask)(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error == 0)
        thread_learn_layout(&library.registry, *thread);
    return error;
}
