#include "collector/store/notes.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/store/requests_private.h"

#include <string.h>

enum { NOTES_BYTES_MAX = 4096, KERNEL_SHARE_NS_MIN = 200 * MILLISECOND_NS };

#define KERNEL_TIME_ADVICE                                                                         \
    "was the kernel's, in system calls and page faults, and counts under the functions that "      \
    "caused those; kernel=1 adds the kernel's frames"

static bool concerns(const struct profile_request *request, pid_t pid, enum profile_kind kind)
{
    return request_is_gathering(request) && request->query.kind == kind &&
           query_takes_pid(&request->query, pid);
}

void request_note(struct profile_request *request, const char *text)
{
    const size_t size = strlen(text) + 1;
    const struct buffer *const notes = &request->notes;
    if (notes->size < NOTES_BYTES_MAX &&
        !(notes->data && memmem(notes->data, notes->size, text, size)))
        buffer_append(&request->notes, text, size);
}

/* What a process says in answer to a flush, it says again for any request about the past. */
static void record_note(struct requests *requests, pid_t pid, enum profile_kind kind,
                        const char *text)
{
    if (followers_exist(requests)) {
        recorder_add_comment(&requests->recorder, pid, kind, text);
        return;
    }
    FOR_EACH_REQUEST (request, requests)
        if (request->state == REQUEST_FLUSHING && request->query.kind == kind)
            return;
    recorder_add_recent_comment(&requests->recorder, pid, kind, text, COMMENTS_INTERVAL_NS);
}

void requests_note_event(struct requests *requests, pid_t pid, enum profile_kind kind,
                         const char *text)
{
    if (!followers_exist(requests))
        recorder_add_recent_comment(&requests->recorder, pid, kind, text, COMMENTS_INTERVAL_NS);
    requests_note(requests, pid, kind, text);
}

void requests_note(struct requests *requests, pid_t pid, enum profile_kind kind, const char *text)
{
    record_note(requests, pid, kind, text);
    FOR_EACH_REQUEST (request, requests)
        if (concerns(request, pid, kind))
            request_note(request, text);
}

void requests_note_from(struct requests *requests, pid_t pid, enum profile_kind kind,
                        const char *text)
{
    struct reason note;
    explain(&note, 0, "from process %d: %s", pid, text);
    record_note(requests, pid, kind, note.text);
    FOR_EACH_REQUEST (request, requests)
        if (concerns(request, pid, kind) && request->notes.size < NOTES_BYTES_MAX / 2)
            request_note(request, note.text);
}

/* The share is counted in ticks, so it must be above a half by three standard deviations. */
static bool is_surely_most(const struct kernel_share *share)
{
    const double excess_ns = (double)(2 * share->system_ns - share->total_ns);
    return share->total_ns >= KERNEL_SHARE_NS_MIN && excess_ns > 0 &&
           excess_ns * excess_ns > 9.0 * (double)share->total_ns * SECOND_NS / kernel_tick_hz();
}

void requests_add_kernel_share(struct requests *requests, pid_t pid,
                               const struct kernel_share *share)
{
    FOR_EACH_REQUEST (request, requests) {
        if (!concerns(request, pid, PROFILE_CPU) || query_is_past(&request->query))
            continue;
        request->kernel.stacks_refused |= share->stacks_refused != 0;
        const int64_t overlap_ns =
            MINIMUM(share->until_ns, request->end_ns) - MAXIMUM(share->since_ns, request->start_ns);
        if (overlap_ns <= 0)
            continue;
        const double part = (double)overlap_ns / (double)(share->until_ns - share->since_ns);
        request->kernel.system_ns += part * (double)share->system_ns;
        request->kernel.total_ns += part * (double)share->total_ns;
    }
    if (is_surely_most(share))
        recorder_add_past_comment(&requests->recorder, pid, PROFILE_CPU,
                                  "at times, most of a process's CPU time " KERNEL_TIME_ADVICE
                                  " to a new profile",
                                  share->since_ns);
}

static double total_of(const struct snapshot *snapshot)
{
    const struct snapshot_sample *const samples = snapshot->samples.data;
    double total_ns = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        total_ns += (double)samples[i].values[0];
    return total_ns;
}

/* Processes that were too brief to be measured may have used most of the profile's time. */
void request_explain_kernel(const struct profile_request *request, struct snapshot *snapshot)
{
    const double system_ns = request->kernel.system_ns, total_ns = request->kernel.total_ns;
    if (request->query.kernel && request->kernel.stacks_refused)
        snapshot_add_comment(snapshot, "the kernel's frames are missing: they need root, "
                                       "CAP_PERFMON or kernel.perf_event_paranoid at most 1, and "
                                       "no seccomp filter against perf events");
    if ((!request->query.kernel || request->kernel.stacks_refused) && !request->has_fast_samples &&
        total_ns >= KERNEL_SHARE_NS_MIN && 2 * system_ns > total_ns &&
        2 * total_ns > total_of(snapshot))
        snapshot_add_comment(snapshot, "most of the CPU time, about %d%%, " KERNEL_TIME_ADVICE,
                             (int)(100 * system_ns / total_ns));
}
