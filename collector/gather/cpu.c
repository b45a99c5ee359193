#include "collector/gather/cpu.h"

enum counter cpu_counter_for(const struct sample *sample)
{
    if (sample->frames[0] == frame_marker(MARKER_LOST))
        return COUNTER_LOST_NS;
    return sample->frames[0] == frame_marker(MARKER_UNSAMPLED) ? COUNTER_UNSAMPLED_NS
                                                               : COUNTER_SAMPLED_NS;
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
    target->gatherer->counters.values[cpu_counter_for(sample)] += (uint64_t)weight_ns;
    if (thread)
        wall_take_cpu(target, thread,
                      saved_stack_new(target, sample, STATE_RUNNING, labels, generation),
                      weight_ns);
    sink_add(&target->gatherer->sink, sample);
}
