#include "collector/gather/heap_outside.h"

#include "collector/gather/drain.h"

enum {
    DETAILED_PROCESSES_MAX = 8,
    /* An amount is large past this, if it is also most of the process's memory. */
    LARGE_BYTES_MIN = 128 << 20,
};

#define WHAT_IS_OUTSIDE                                                                            \
    "mmap, allocators that are not followed, stacks, variables, allocators' free space, and the "  \
    "profiler's own"

static int64_t field_bytes(const char *status, const char *name)
{
    const char *const kib = proc_field(status, name);
    return kib ? strtoll(kib, NULL, 10) << 10 : 0;
}

/* 0 if it cannot be read, as when the process has ended. */
static int64_t anonymous_bytes(struct target *target)
{
    const struct address_space *const space = &target->unwinder.space;
    struct buffer *const text = &target->gatherer->text;
    return proc_read(space->proc, text, "%s/status", space->directory) == 0
               ? field_bytes(text->data, "RssAnon") + field_bytes(text->data, "VmSwap")
               : 0;
}

static bool is_among_first(const struct target *target)
{
    size_t count = 0;
    FOR_EACH_TARGET (other, &target->gatherer->targets)
        if (other == target || (heap_is_on(other) && ++count == DETAILED_PROCESSES_MAX))
            return other == target;
    return false;
}

static void explain_unfollowed(struct target *target)
{
    const uint32_t unfollowed = target->channel->heap.unfollowed;
    if (unfollowed & UNFOLLOWED_ALLOCATOR)
        target_note(target, PROFILE_HEAP,
                    "process %d has an allocator that could not be redirected, so calls that "
                    "bypass libpprofd-heap.so are missed, and what they free may show as live",
                    target->pid);
    if (unfollowed & UNFOLLOWED_PYTHON)
        target_note(target, PROFILE_HEAP,
                    "process %d has a Python whose small objects are not followed; "
                    "PYTHONMALLOC=malloc shows them",
                    target->pid);
}

void heap_outside_explain_briefly(struct target *target)
{
    explain_unfollowed(target);
    target_note(target, PROFILE_HEAP, "some memory is outside this profile: " WHAT_IS_OUTSIDE);
}

/* A block's pages take no memory until they are touched, so the difference is a lower bound. The
 * figures are whole numbers, which no locale changes. */
void heap_outside_explain(struct target *target, int64_t live_bytes, bool is_awaited)
{
    const int64_t whole_bytes = anonymous_bytes(target), outside_bytes = whole_bytes - live_bytes;
    const bool is_large = outside_bytes > MAXIMUM(live_bytes, LARGE_BYTES_MIN);
    if (outside_bytes <= 0 || !(is_large || (is_awaited && is_among_first(target)))) {
        heap_outside_explain_briefly(target);
        return;
    }
    const bool is_small = outside_bytes < (int64_t)(4 * MIB);
    const int shift = is_small ? 10 : 20;
    const char *const unit = is_small ? "KiB" : "MiB";
    explain_unfollowed(target);
    target_note(target, PROFILE_HEAP,
                "process %d has %lld %s of anonymous memory, of which about %lld %s or more is "
                "outside this profile: " WHAT_IS_OUTSIDE,
                target->pid, (long long)(whole_bytes >> shift), unit,
                (long long)(outside_bytes >> shift), unit);
}
