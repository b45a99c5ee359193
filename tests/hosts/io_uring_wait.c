/* Threads wait in io_uring_enter, each in another way, and spend most of their CPU time there. No
 * wait may fail with EINTR or end early, and the program's own signals must still end one. */
#include "tests/hosts/host.h"

#ifdef __x86_64__
#include "collector/base/raw_syscall.h"
#endif

#include <linux/io_uring.h>
#include <sys/syscall.h>

enum { ENTER_REGISTERED_RING = 1 << 4, REGISTER_RING_FDS = 20 };

struct way {
    const char *name;
    bool inline_call; /* as liburing makes it, and not through the C library */
    bool submits;
    bool with_mask;
    bool registered;
};

static const struct way ways[] = {
    {.name = "syscall"},
    {.name = "syscall, submitting", .submits = true},
    {.name = "syscall, with a mask", .with_mask = true},
    {.name = "syscall, submitting with a mask", .submits = true, .with_mask = true},
#ifdef __x86_64__
    {.name = "inline", .inline_call = true},
    {.name = "inline, submitting", .inline_call = true, .submits = true},
    {.name = "inline, with a mask", .inline_call = true, .with_mask = true},
    {.name = "inline, submitting with a mask",
     .inline_call = true,
     .submits = true,
     .with_mask = true},
    {.name = "inline, registered", .inline_call = true, .registered = true},
#endif
};

struct ring {
    long fd;
    unsigned flags;
    struct io_uring_params layout;
    char *queues;
    struct io_uring_sqe *entry;
};

static const struct __kernel_timespec briefly = {.tv_nsec = 1000};

static _Atomic unsigned *word(const struct ring *ring, unsigned offset)
{
    return (_Atomic unsigned *)(ring->queues + offset);
}

static bool open_ring(struct ring *ring, bool registered)
{
    *ring = (struct ring){.flags = IORING_ENTER_GETEVENTS};
    ring->fd = syscall(SYS_io_uring_setup, 1, &ring->layout);
    if (ring->fd < 0 || !(ring->layout.features & IORING_FEAT_EXT_ARG))
        return false;
    const int both = PROT_READ | PROT_WRITE;
    ring->queues = mmap(NULL, 4096, both, MAP_SHARED, (int)ring->fd, IORING_OFF_SQ_RING);
    ring->entry = mmap(NULL, 4096, both, MAP_SHARED, (int)ring->fd, IORING_OFF_SQES);
    CHECK(ring->queues != MAP_FAILED && ring->entry != MAP_FAILED, "mmap: %m");
    struct io_uring_rsrc_update update = {.offset = -1U, .data = (uint64_t)ring->fd};
    if (registered &&
        syscall(SYS_io_uring_register, ring->fd, REGISTER_RING_FDS, &update, 1) == 1) {
        ring->fd = update.offset;
        ring->flags |= ENTER_REGISTERED_RING;
    }
    return true;
}

static long enter(const struct way *way, const struct ring *ring, unsigned flags,
                  const void *options, size_t size)
{
    flags |= ring->flags;
#ifdef __x86_64__
    if (way->inline_call)
        return RAW_SYSCALL(SYS_io_uring_enter, ring->fd, way->submits, 1, flags, options, size);
#endif
    const long result =
        syscall(SYS_io_uring_enter, ring->fd, way->submits, 1, flags, options, size);
    return result < 0 ? -errno : result;
}

static void submit_and_wait(const struct way *way, const struct ring *ring, const sigset_t *mask)
{
    *ring->entry =
        (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&briefly, .len = 1};
    ++*word(ring, ring->layout.sq_off.tail);
    const long result = enter(way, ring, 0, mask, sizeof(uint64_t));
    CHECK(result == 1, "%s gave %ld", way->name, result);
    const unsigned head = *word(ring, ring->layout.cq_off.head);
    CHECK(*word(ring, ring->layout.cq_off.tail) == head + 1, "%s ended early", way->name);
    *word(ring, ring->layout.cq_off.head) = head + 1;
}

static void *wait_often(void *index)
{
    const struct way *const way = &ways[(intptr_t)index];
    struct ring ring;
    CHECK(open_ring(&ring, way->registered), "io_uring_setup: %m");
    sigset_t none;
    sigemptyset(&none);
    const sigset_t *const mask = way->with_mask ? &none : NULL;
    const struct io_uring_getevents_arg options = {
        .sigmask = (uintptr_t)mask, .sigmask_sz = sizeof(uint64_t), .ts = (uintptr_t)&briefly};
    while (running()) {
        if (way->submits) {
            submit_and_wait(way, &ring, mask);
            continue;
        }
        const long result = enter(way, &ring, IORING_ENTER_EXT_ARG, &options, sizeof options);
        CHECK(result == -ETIME, "%s gave %ld", way->name, result);
    }
    pthread_sigmask(SIG_BLOCK, NULL, &none);
    CHECK(sigisemptyset(&none), "%s left a signal blocked", way->name);
    return NULL;
}

/* With no way, as where io_uring is forbidden, it only computes. */
NOINLINE void *io_uring_wait_work(void *index)
{
    if ((intptr_t)index < COUNT(ways))
        wait_often(index);
    while (running())
        spin(1000);
    return NULL;
}

static void do_nothing(int number)
{
    (void)number;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    struct ring ring;
    if (!open_ring(&ring, false)) {
        printf("skipped io_uring: %m\n");
        io_uring_wait_work((void *)(intptr_t)COUNT(ways));
        return ok();
    }
    run_threads(COUNT(ways), io_uring_wait_work);
    signal(SIGALRM, do_nothing);
    ualarm(1000, 1000);
    CHECK(enter(&ways[0], &ring, 0, NULL, 0) == -EINTR, "SIGALRM did not end a wait");
    ualarm(0, 0);
    return ok();
}
