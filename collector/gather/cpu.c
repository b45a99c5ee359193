#include "collector/gather/cpu.h"

#include <string.h>

enum { SMALL_PROCESS_PERIODS = 10 };

enum counter cpu_counter_for(const struct sample *sample)
{
    if (sample->frames[0] == frame_marker(MARKER_LOST))
        return COUNTER_LOST_NS;
    return sample->frames[0] == frame_marker(MARKER_UNSAMPLED) ? COUNTER_UNSAMPLED_NS
                                                               : COUNTER_SAMPLED_NS;
}

/* Where there is no room for all, the kernel's innermost frames are left out. */
static void hand_over(const struct target *target, struct sample sample)
{
    char labels[LABELS_TEXT_MAX];
    frame_t frames[SAMPLE_FRAMES_MAX];
    const uint32_t count =
        MINIMUM(sample.kernel_frame_count, SAMPLE_FRAMES_MAX - sample.frame_count);
    if (!sample.labels && target->title.text[0]) {
        title_read_labels(target, 0, labels);
        sample.labels = labels;
    }
    if (count > 0) {
        memcpy(frames, sample.kernel_frames + sample.kernel_frame_count - count,
               count * sizeof *frames);
        memcpy(frames + count, sample.frames, sample.frame_count * sizeof *frames);
        sample.frames = frames;
        sample.frame_count += count;
    }
    sink_add(&target->gatherer->sink, &sample);
}

/* What a thread tells at its end is late if a check of the balance has passed since it began. So is
 * what a sample weighs beyond a tick and a period. */
static int64_t late_part_ns(const struct target *target, const struct record *record)
{
    const int64_t period_ns = target->timers.period_ns, weight_ns = record->values[0];
    if (record->leaf == MARKER_UNSAMPLED)
        return (int64_t)record->key < target->balance.checked_ns ? weight_ns : 0;
    if (period_ns == 0 || weight_ns <= period_ns)
        return 0;
    return MAXIMUM(weight_ns - ROUND_UP(SECOND_NS / kernel_tick_hz(), period_ns) - period_ns, 0);
}

void cpu_cancel_repeated(struct target *target, const struct record *record, struct sample *sample)
{
    sample->values[CPU_LATE] = late_part_ns(target, record);
    /* What a small process tells at its end is right only on average. The family's balance has had
     * its true time since that check. */
    if (record->leaf == MARKER_UNSAMPLED &&
        target->balance.charged_ns < SMALL_PROCESS_PERIODS * target->timers.period_ns &&
        record->values[0] <= target->timers.period_ns)
        sample->values[0] -= sample->values[CPU_LATE];
    cpu_fill_cancel(&target->balance.filled_ns, sample);
}

void cpu_add(struct target *target, struct target_thread *thread, struct sample *sample,
             uint32_t labels, uint32_t generation)
{
    if (target->operations->allow_cpu)
        target->operations->allow_cpu(target, sample);
    if (sample->values[0] == 0)
        return;
    /* A fast sample's time is in the slow stream as well. */
    const int64_t weight_ns = sample->stream == CPU_STREAM_FAST ? 0 : sample->values[0];
    target->balance.charged_ns += weight_ns;
    family_balance_take(&target->gatherer->family, sample);
    if (sample->values[0] == 0)
        return;
    target->gatherer->counters.values[cpu_counter_for(sample)] +=
        (uint64_t)MINIMUM(weight_ns, sample->values[0]);
    if (thread)
        wall_take_cpu(target, thread,
                      saved_stack_new(target, sample, STATE_RUNNING, labels, generation),
                      weight_ns);
    hand_over(target, *sample);
}
