/* pprofd_name_code and pprofd_add_tracer. What they are told is kept here until the profiler
 * starts, which may be much later or never. */
#include "collector/base/buffer.h"
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/public.h"
#include "collector/base/say.h"
#include "collector/capture/preload/state.h"
#include "collector/capture/tracer_list.h"
#include "collector/channel/code_notice.h"
#include "collector/channel/frame.h"

#include <stdio.h>
#include <string.h>

enum { LOCK_WAIT_NS = SECOND_NS };

struct offer {
    struct pprofd_tracer tracer;
    char name[TRACER_NAME_MAX];
    _Atomic bool filled;
    _Atomic bool taken;
};

/* The atomics are sequentially consistent, like `library.running`: of a thread that registers and
 * one that starts the profiler, at least one sees what the other did. */
static struct {
    struct offer offers[HOST_TRACERS_MAX];
    _Atomic uint32_t offer_count;
    /* Its holder is the producer of notices, and owns the rest. They wait in a ring of their own
     * until there is a channel. */
    struct lock lock;
    bool uses_channel;
    struct ring_positions early_positions;
    uint64_t *early_words;
} runtimes;

static int hand_over(struct offer *offer)
{
    if (!offer->filled || atomic_exchange(&offer->taken, true))
        return 0;
    const struct pprofd_tracer *const tracer = &offer->tracer;
    const int error = tracer->prepare ? tracer->prepare(tracer->context) : 0;
    if (error < 0)
        return error;
    tracer_list_add(&library.registry.tracers, registry_channel(&library.registry), tracer);
    library.agent->tracer_added();
    return 0;
}

static struct ring early_ring(void)
{
    return (struct ring){&runtimes.early_positions, runtimes.early_words,
                         NOTICE_RING_BYTES / sizeof(uint64_t)};
}

static void pass_on_early_notices(void)
{
    const struct ring from = early_ring(), to = channel_notice_ring(library.registry.channel);
    union code_notice_copy copy;
    for (int count; (count = ring_take(&from, copy.words, COUNT_OF(copy.words))) > 0;) {
        uint64_t *const room = ring_reserve(&to, (uint32_t)count);
        if (!room)
            break;
        memcpy(room, copy.words, (size_t)count * sizeof *room);
        ring_commit(&to, (uint32_t)count);
    }
    pages_free(runtimes.early_words, NOTICE_RING_BYTES);
    runtimes.early_words = NULL;
    ring_reset(&from);
    runtimes.uses_channel = true;
}

void runtimes_started(void)
{
    if (lock_take_within(&runtimes.lock, LOCK_WAIT_NS)) {
        pass_on_early_notices();
        lock_release(&runtimes.lock);
    }
    for (struct offer *offer = runtimes.offers; offer < runtimes.offers + HOST_TRACERS_MAX;
         offer++) {
        const int error = hand_over(offer);
        if (error < 0) {
            struct reason why;
            explain_errno(&why, error, "the %s tracer could not be prepared", offer->name);
            say(STDERR_FILENO, why.text);
        }
    }
}

/* Members that the caller's release did not have are null. */
static bool copy_tracer(struct pprofd_tracer *copy, const struct pprofd_tracer *given)
{
    if (!given || given->size < offsetof(struct pprofd_tracer, claim))
        return false;
    for (size_t i = sizeof *copy; i < given->size; i++)
        if (((const char *)given)[i] != 0)
            return false;
    *copy = (struct pprofd_tracer){0};
    memcpy(copy, given, MINIMUM(given->size, sizeof *copy));
    const uint64_t flags = PPROFD_TRACER_ANY_THREAD | (copy->step ? PPROFD_TRACER_NOTES : 0);
    return copy->name && (copy->trace || copy->step) && copy->describe &&
           !copy->claim == !copy->step && (copy->flags & ~flags) == 0;
}

/* It may be called at any time from now on, so dlclose must leave it. */
static void keep_loaded(const void *code)
{
    Dl_info info;
    if (dladdr(code, &info) && !dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror();
}

int pprofd_add_tracer(const struct pprofd_tracer *tracer)
{
    QUIETLY;
    struct pprofd_tracer copy;
    if (!copy_tracer(&copy, tracer))
        return -EINVAL;
    uint32_t index = runtimes.offer_count;
    do {
        if (index == HOST_TRACERS_MAX)
            return -ENOSPC;
    } while (!atomic_compare_exchange_weak(&runtimes.offer_count, &index, index + 1));

    keep_loaded((const void *)copy.prepare);
    keep_loaded((const void *)copy.trace);
    keep_loaded((const void *)copy.describe);
    keep_loaded((const void *)copy.claim);
    keep_loaded((const void *)copy.step);
    struct offer *const offer = &runtimes.offers[index];
    offer->tracer = copy;
    offer->tracer.name = offer->name;
    (void)snprintf(offer->name, sizeof offer->name, "%s", tracer->name);
    offer->filled = true;
    return library.running ? hand_over(offer) : 0;
}

/* A notice that another thread was writing is not yet in the ring, so the ring is whole. */
static void unlock_in_child(void)
{
    lock_release_tried(&runtimes.lock);
}

static int queue_notice(uint64_t start, uint64_t size, const char *name)
{
    struct channel *const channel =
        runtimes.uses_channel ? registry_channel(&library.registry) : NULL;
    if (!channel && !runtimes.early_words &&
        !(runtimes.early_words = pages_allocate(NOTICE_RING_BYTES)))
        return -ENOMEM;
    const struct ring ring = channel ? channel_notice_ring(channel) : early_ring();
    const size_t length = strnlen(name, CODE_NAME_MAX - 1);
    const uint32_t words = (uint32_t)((sizeof(struct code_notice) + length) / sizeof(uint64_t) + 1);
    struct code_notice *const notice = (struct code_notice *)ring_reserve(&ring, words);
    if (!notice)
        return -ENOBUFS;
    *notice = (struct code_notice){start, size, clock_ns(CLOCK_MONOTONIC_COARSE)};
    *(char *)mempcpy(notice + 1, name, length) = '\0';
    ring_commit(&ring, words);
    return 0;
}

int pprofd_name_code(const void *start, size_t size, const char *name)
{
    static _Atomic bool called;
    QUIETLY;
    if (size == 0 || (uint64_t)((uintptr_t)start | size) >> FRAME_OFFSET_BITS || (name && !name[0]))
        return -EINVAL;
    if (!called && !atomic_exchange(&called, true))
        pthread_atfork(NULL, NULL, unlock_in_child);
    if (!lock_take_within(&runtimes.lock, LOCK_WAIT_NS))
        return -EBUSY;
    const int error = queue_notice((uintptr_t)start, size, name ? name : "");
    lock_release(&runtimes.lock);
    return error;
}
