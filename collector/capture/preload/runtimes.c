/* pprofd_name_code and pprofd_add_tracer. What they are told is kept here, since the agent may be
 * loaded much later or never. */
#include "collector/base/buffer.h"
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/frame.h"
#include "collector/base/say.h"
#include "collector/capture/preload/state.h"
#include "collector/embedded/runtimes_module.h"

#pragma GCC visibility push(default)
#include "collector/pprofd.h"
#pragma GCC visibility pop

#include <stdio.h>
#include <string.h>

enum { NOTICE_RING_BYTES = 4 << 20, TRACER_NAME_MAX = 32, LOCK_WAIT_NS = SECOND_NS };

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
    struct lock lock; /* its holder is the ring's producer */
    struct ring notices;
    _Atomic bool has_notices;
} runtimes;

static const struct runtimes_module *find_module(void)
{
    return dlsym(library.agent_handle, RUNTIMES_MODULE_SYMBOL);
}

static int hand_over(struct offer *offer)
{
    if (!offer->filled || atomic_exchange(&offer->taken, true))
        return 0;
    const struct pprofd_tracer *const tracer = &offer->tracer;
    const int error = tracer->prepare ? tracer->prepare(tracer->context) : 0;
    if (error < 0)
        return error;
    find_module()->add_tracer(tracer);
    return 0;
}

void runtimes_started(void)
{
    if (runtimes.has_notices)
        find_module()->follow_code(&runtimes.notices);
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

static bool is_valid(const struct pprofd_tracer *tracer)
{
    if (!tracer || tracer->size < sizeof *tracer)
        return false;
    for (size_t i = sizeof *tracer; i < tracer->size; i++)
        if (((const char *)tracer)[i] != 0)
            return false;
    return tracer->name && tracer->trace && tracer->describe &&
           (tracer->flags & ~(uint64_t)PPROFD_TRACER_ANY_THREAD) == 0;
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
    if (!is_valid(tracer))
        return -EINVAL;
    uint32_t index = runtimes.offer_count;
    do {
        if (index == HOST_TRACERS_MAX)
            return -ENOSPC;
    } while (!atomic_compare_exchange_weak(&runtimes.offer_count, &index, index + 1));

    keep_loaded((const void *)tracer->prepare);
    keep_loaded((const void *)tracer->trace);
    keep_loaded((const void *)tracer->describe);
    struct offer *const offer = &runtimes.offers[index];
    offer->tracer = *tracer;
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
    struct ring *const ring = &runtimes.notices;
    if (!ring->words) {
        ring->capacity = NOTICE_RING_BYTES / sizeof *ring->words;
        ring->words = pages_allocate(NOTICE_RING_BYTES);
    }
    if (!ring->words)
        return -ENOMEM;
    const size_t length = strnlen(name, CODE_NAME_MAX - 1);
    const uint32_t words = (uint32_t)((sizeof(struct code_notice) + length) / sizeof(uint64_t) + 1);
    struct code_notice *const notice = (struct code_notice *)ring_reserve(ring, words);
    if (!notice)
        return -ENOBUFS;
    *notice = (struct code_notice){start, size, clock_ns(CLOCK_MONOTONIC_COARSE)};
    *(char *)mempcpy(notice->name, name, length) = '\0';
    ring_commit(ring, words);
    return 0;
}

int pprofd_name_code(const void *start, size_t size, const char *name)
{
    static _Atomic bool called;
    QUIETLY;
    if (size == 0 || ((uintptr_t)start | size) >> FRAME_OFFSET_BITS || (name && !name[0]))
        return -EINVAL;
    if (!called && !atomic_exchange(&called, true))
        pthread_atfork(NULL, NULL, unlock_in_child);
    if (!lock_take_within(&runtimes.lock, LOCK_WAIT_NS))
        return -EBUSY;
    const int error = queue_notice((uintptr_t)start, size, name ? name : "");
    lock_release(&runtimes.lock);
    if (error == 0 && !runtimes.has_notices) {
        runtimes.has_notices = true;
        if (library.running)
            find_module()->follow_code(&runtimes.notices);
    }
    return error;
}
