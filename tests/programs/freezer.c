/* Freezes its own threads in every way that pprofd.h describes. Each command returns 0 or fails. */
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <pprofd.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define EXPECT(call, wanted)                                                                       \
    do {                                                                                           \
        const int got = (call);                                                                    \
        CHECK(got == (wanted), "%s gave %d", #call, got);                                          \
    } while (0)

struct worker {
    void (*step)(struct worker *worker);
    pthread_t handle;
    _Atomic int id;
    _Atomic int peer;
    _Atomic long progress;
    _Atomic uintptr_t frame;
    _Atomic bool stopping;
};

static void *work(void *argument)
{
    struct worker *const worker = argument;
    worker->frame = (uintptr_t)__builtin_frame_address(0);
    worker->step(worker);
    for (worker->id = gettid(); !worker->stopping; worker->progress++)
        worker->step(worker);
    return NULL;
}

static void begin(struct worker *worker, void (*step)(struct worker *))
{
    *worker = (struct worker){.step = step};
    worker->handle = spawn(work, worker);
    while (!worker->id)
        usleep(100);
}

static void end(struct worker *worker)
{
    worker->stopping = true;
    join(worker->handle);
}

static void await_progress(const struct worker *worker)
{
    for (const long before = worker->progress; worker->progress == before;)
        usleep(100);
}

#define STEP(name) static void name(struct worker *worker __attribute__((unused)))

STEP(spins)
{
    spin(5);
}

STEP(allocates)
{
    void *volatile block = malloc(16 + (size_t)worker->progress * 7919 % 200000);
    free(block);
}

STEP(loads)
{
    void *const library = dlopen("libz.so.1", RTLD_NOW);
    CHECK(library && dlclose(library) == 0, "%s", dlerror());
}

STEP(blocks_signals)
{
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){~0ULL}, NULL, sizeof(uint64_t));
    usleep(1000);
}

/* As a thread does that takes every signal through a signalfd. */
STEP(collects_signals)
{
    const uint64_t all = ~0ULL;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
    spin(100);
    const long number = syscall(SYS_rt_sigtimedwait, &all, NULL, &(struct timespec){0}, sizeof all);
    CHECK(number < 0, "it was sent signal %ld", number);
}

STEP(freezes_peer)
{
    const int error = worker->peer ? pprofd_freeze(worker->peer, NULL) : -EBUSY;
    CHECK(error == 0 || error == -EDEADLK || error == -EBUSY || error == -ESRCH ||
              error == -ENOTCONN,
          "freezing gave %d", error);
    if (error == 0)
        pprofd_thaw(worker->peer);
}

static long stands_still(NO_ARGUMENT)
{
    struct worker worker;
    struct pprofd_registers registers = {.size = sizeof registers};
    begin(&worker, spins);
    EXPECT(pprofd_freeze(worker.id, &registers), 0);
    const long progress = worker.progress;
    usleep(50000);
    CHECK(worker.progress == progress, "it ran while frozen");
    CHECK(worker.frame - registers.sp < 4096, "sp is not in its stack");
    Dl_info code, own;
    EXPECT(pprofd_thaw(worker.id), 0);
    CHECK(dladdr((void *)registers.pc, &code) && dladdr((void *)work, &own) &&
              code.dli_fbase == own.dli_fbase,
          "pc is not in this program");
    await_progress(&worker);
    end(&worker);
    return 0;
}

static long refuses(NO_ARGUMENT)
{
    struct worker worker;
    void *addresses[2];
    begin(&worker, spins);
    EXPECT(pprofd_freeze(gettid(), NULL), -EDEADLK);
    EXPECT(pprofd_backtrace(gettid(), addresses, 2), -EDEADLK);
    EXPECT(pprofd_freeze(0, NULL), -ESRCH);
    EXPECT(pprofd_freeze(getppid(), NULL), -ESRCH);
    EXPECT(pprofd_freeze(worker.id, &(struct pprofd_registers){0}), -EINVAL);
    EXPECT(pprofd_backtrace(worker.id, addresses, 0), -EINVAL);
    EXPECT(pprofd_thaw(worker.id), -EINVAL);
    EXPECT(pprofd_freeze(worker.id, NULL), 0);
    EXPECT(pprofd_freeze(worker.id, NULL), -EBUSY);
    EXPECT(pprofd_backtrace(worker.id, addresses, 2), -EBUSY);
    EXPECT(pprofd_thaw(worker.id), 0);
    EXPECT(pprofd_backtrace(worker.id, addresses, 2), 2);
    CHECK(addresses[0] && !addresses[1], "a stack that was cut short must end in null");
    end(&worker);
    EXPECT(pprofd_freeze(worker.id, NULL), -ESRCH);
    return 0;
}

static long forgotten_thaw(NO_ARGUMENT)
{
    struct worker worker;
    begin(&worker, spins);
    EXPECT(pprofd_freeze(worker.id, NULL), 0);
    await_progress(&worker);
    EXPECT(pprofd_thaw(worker.id), -ETIMEDOUT);
    EXPECT(pprofd_freeze(worker.id, NULL), 0);
    EXPECT(pprofd_thaw(worker.id), 0);
    end(&worker);
    return 0;
}

static long no_answer(NO_ARGUMENT)
{
    struct worker worker;
    begin(&worker, blocks_signals);
    EXPECT(pprofd_freeze(worker.id, NULL), -ETIMEDOUT);
    end(&worker);
    return 0;
}

static long ending_threads(NO_ARGUMENT)
{
    for (int i = 0; i < 300; i++) {
        struct worker worker;
        begin(&worker, spins);
        worker.stopping = true;
        const int error = pprofd_freeze(worker.id, NULL);
        CHECK(error == 0 || error == -ESRCH, "freezing gave %d", error);
        if (error == 0)
            EXPECT(pprofd_thaw(worker.id), 0);
        end(&worker);
    }
    return 0;
}

static long each_other(NO_ARGUMENT)
{
    struct worker workers[2];
    begin(&workers[0], freezes_peer);
    begin(&workers[1], freezes_peer);
    workers[0].peer = workers[1].id;
    workers[1].peer = workers[0].id;
    usleep(300000);
    /* A thread that is frozen again as soon as it is thawed may not get on. */
    workers[0].peer = workers[1].peer = 0;
    end(&workers[0]);
    end(&workers[1]);
    return 0;
}

static long across_stops(NO_ARGUMENT)
{
    struct worker target, freezer;
    begin(&target, spins);
    begin(&freezer, freezes_peer);
    freezer.peer = target.id;
    for (int i = 0; i < 10; i++) {
        EXPECT(pprofd_stop(), 0);
        EXPECT(pprofd_freeze(target.id, NULL), -ENOTCONN);
        EXPECT(pprofd_start(NULL), 0);
        usleep(5000);
    }
    end(&freezer);
    end(&target);
    return 0;
}

static long dump_spares_signalfd(NO_ARGUMENT)
{
    struct worker worker;
    const int null = open("/dev/null", O_WRONLY);
    EXPECT(pprofd_stop(), 0);
    begin(&worker, collects_signals);
    EXPECT(pprofd_start(&(struct pprofd_options){sizeof(struct pprofd_options), .history = "0"}),
           0);
    for (int i = 0; i < 5; i++)
        EXPECT(pprofd_write_profile(null, "threads", 0), 0);
    end(&worker);
    return 0;
}

static long in_child(NO_ARGUMENT)
{
    int status;
    if (fork() == 0)
        _exit((int)(stands_still(0) + refuses(0)));
    CHECK(wait(&status) > 0 && status == 0, "the child ended with %d", status);
    return 0;
}

/* Returns how many of the stacks that were taken along the way were cut short. */
static long storm(long count)
{
    struct worker workers[2];
    long broken = 0;
    begin(&workers[0], allocates);
    begin(&workers[1], loads);
    for (long i = 0; i < count; i++) {
        const int id = workers[i % 2].id;
        EXPECT(
            pprofd_freeze(id, &(struct pprofd_registers){.size = sizeof(struct pprofd_registers)}),
            0);
        EXPECT(pprofd_thaw(id), 0);
        if (i % 40 < 2) {
            void *addresses[64];
            const int depth = pprofd_backtrace(id, addresses, COUNT(addresses));
            CHECK(depth > 0, "pprofd_backtrace gave %d", depth);
            broken += !addresses[depth - 1];
            await_progress(&workers[i % 2]);
        }
    }
    end(&workers[0]);
    end(&workers[1]);
    return broken;
}

int main(void)
{
    static const struct command commands[] = {{"stands_still", stands_still},
                                              {"refuses", refuses},
                                              {"forgotten_thaw", forgotten_thaw},
                                              {"no_answer", no_answer},
                                              {"ending_threads", ending_threads},
                                              {"each_other", each_other},
                                              {"across_stops", across_stops},
                                              {"dump_spares_signalfd", dump_spares_signalfd},
                                              {"in_child", in_child},
                                              {"storm", storm}};
    return obey(commands, COUNT(commands));
}
