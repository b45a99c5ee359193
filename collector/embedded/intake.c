#include "collector/embedded/intake.h"

#include "collector/embedded/agent.h"
#include "collector/gather/cpu.h"

#include <string.h>

enum { MODULES_ADDED_MAX = MODULES_MAX / 4 }; /* by one member */

#define MODULES_FORGIVEN_INTERVAL_NS (3600 * SECOND_NS)

/* Honest samples may add up to a little more than the clock, as when a hypervisor took time. */
#define EXCESS_REPORTED_NS SECOND_NS
/* One sample that is this much over is no accident. */
#define EXCESS_REFUSED_NS (3600 * SECOND_NS)

bool intake_is_trusted(const struct intake *intake)
{
    return intake->sender.uid == geteuid() || intake->sender.uid == 0;
}

static bool has_file(const struct modules *modules, const struct file_identity *identity)
{
    for (uint32_t number = FRAME_FIRST_MODULE; number < modules->limit; number++) {
        const struct module *const module = modules_get(modules, number);
        if (module && module->fd >= 0 && memcmp(&module->identity, identity, sizeof *identity) == 0)
            return true;
    }
    return false;
}

/* One that loads a library now and then for months is charged afresh for those that it still has.
 */
static bool may_add_module(struct intake *intake)
{
    const int64_t now_ns = monotonic_ns();
    if (intake->modules_added == 0) {
        intake->modules_forgiven_ns = now_ns;
    } else if (now_ns - intake->modules_forgiven_ns >= MODULES_FORGIVEN_INTERVAL_NS) {
        uint32_t held = 0;
        for (size_t i = 0; i < BUFFER_COUNT(&intake->modules, uint16_t); i++)
            held += ((const uint16_t *)intake->modules.data)[i] != 0;
        intake->modules_added = MINIMUM(intake->modules_added, held);
        intake->modules_forgiven_ns = now_ns;
    }
    return intake->modules_added < MODULES_ADDED_MAX;
}

/* A file's identity is checked against its descriptor. With no descriptor, a member can refer to a
 * module that we have, but cannot alter it. */
bool intake_module(struct intake *intake, const struct message *message, int *fd)
{
    struct agent *const agent = intake->agent;
    struct file_identity identity = message->module.identity, real;
    if (*fd >= 0 && !file_identity_read(*fd, &real))
        return false;
    if (*fd >= 0 && identity.inode != 0 && memcmp(&real, &identity, sizeof real) != 0) {
        /* It is a copy, to which we prefer the file itself. */
        if (!intake_is_trusted(intake) && has_file(&agent->modules, &identity))
            close(take_fd(fd));
        else
            identity = (struct file_identity){0};
    }
    struct module_info info = message->module.info;
    info.untrusted = !intake_is_trusted(intake);
    /* A copy of a module, which we cannot check, serves only processes of the user that sent it. */
    if (identity.inode == 0)
        identity.device = info.untrusted ? (uint64_t)intake->sender.uid + 1 : 0;

    const size_t number = message->module.number, known = BUFFER_COUNT(&intake->modules, uint16_t);
    if (number >= known &&
        !buffer_extend(&intake->modules, (number + 1 - known) * sizeof(uint16_t)))
        return false;
    uint16_t *const ours = (uint16_t *)intake->modules.data + number;
    modules_release(&agent->modules, *ours);
    const uint32_t before = agent->modules.count;
    *ours = may_add_module(intake)
                ? (uint16_t)modules_acquire(&agent->modules, &info, &identity, take_fd(fd))
                : 0;
    intake->modules_added += agent->modules.count - before;
    return true;
}

void intake_unmapped(struct intake *intake, uint64_t number)
{
    if (number >= BUFFER_COUNT(&intake->modules, uint16_t))
        return;
    uint16_t *const ours = (uint16_t *)intake->modules.data + number;
    modules_release(&intake->agent->modules, *ours);
    *ours = 0;
    intake->agent->requests.store.has_garbage = true;
}

static uint32_t translate(const struct intake *intake, const struct sample *sample, frame_t *frames)
{
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        const uint32_t theirs = frame_module(sample->frames[i]);
        frames[i] = sample->frames[i];
        /* It could guess addresses, and learn from their names where the kernel is. */
        if (frame_is_in_kernel(frames[i]) && !intake_is_trusted(intake))
            frames[i] = KERNEL_FRAME_FLAG;
        if (theirs < FRAME_FIRST_MODULE)
            continue;
        const uint32_t ours = theirs < BUFFER_COUNT(&intake->modules, uint16_t)
                                  ? ((const uint16_t *)intake->modules.data)[theirs]
                                  : 0;
        if (ours == 0) {
            frames[i] = frame_marker(MARKER_UNKNOWN_CODE);
            return i + 1;
        }
        frames[i] = frame_make(ours, frame_offset(frames[i]));
    }
    return sample->frame_count;
}

/* Cuts a CPU sample down to the member's allowance. False if it is far beyond that. */
static bool limit_cpu_time(struct intake *intake, struct sample *sample)
{
    struct agent *const agent = intake->agent;
    const int32_t wanted_hz = agent->gatherer.demand.hz[PROFILE_CPU];
    const int32_t hz = wanted_hz > 0 ? MINIMUM(wanted_hz, agent->settings.hz) : agent->settings.hz;
    const int64_t claimed_ns = sample->values[0];
    /* Our own user's process outside our pid namespace is no less privileged than we are. */
    if (intake->sender.pid != 0 || !intake_is_trusted(intake))
        ledger_limit(intake->ledger, intake->account, sample, SECOND_NS / hz);
    const int64_t granted_ns = sample->values[0];
    if (claimed_ns - granted_ns >= EXCESS_REFUSED_NS)
        return false;
    intake->excess_ns += claimed_ns - granted_ns;
    if (intake->excess_ns >= EXCESS_REPORTED_NS) {
        requests_note_from(&agent->requests, intake->sender.pid, PROFILE_CPU,
                           "more CPU time than the kernel is known to have given it, of which the "
                           "excess is left out");
        intake->excess_ns = 0;
    }
    family_balance_take(&agent->gatherer.family, sample);
    if (sample->stream != CPU_STREAM_FAST)
        intake->totals->values[cpu_counter_for(sample)] += (uint64_t)sample->values[0];
    return true;
}

static void learn_for_children(const struct intake *intake, const struct sample *sample,
                               int64_t now_ns)
{
    struct target *const own = &intake->agent->local.target;
    if (intake_is_trusted(intake) && fork_pace_is_fast(&own->forks, now_ns))
        unwinder_learn_frames(&own->unwinder, sample->frames, sample->frame_count);
}

bool intake_samples(struct intake *intake, const struct message *message, size_t size)
{
    const int64_t now_ns = monotonic_ns();
    for (size_t at = sizeof message->type, taken; at < size; at += taken) {
        struct sample sample;
        frame_t frames[SAMPLE_FRAMES_MAX];
        taken = wire_read_sample((const char *)message + at, size - at, &sample);
        if (taken == 0 || (sample.kind == PROFILE_CPU && !limit_cpu_time(intake, &sample)))
            return false;
        if (sample.kind == PROFILE_CPU && sample.values[0] == 0)
            continue;
        while (!intake_is_trusted(intake) && sample_count_kernel_frames(&sample) > 1)
            sample.frames++, sample.frame_count--;
        sample.frame_count = translate(intake, &sample, frames);
        sample.frames = frames;
        if (sample.kind == PROFILE_CPU)
            learn_for_children(intake, &sample, now_ns);
        sample.pid = intake->sender.pid;
        sample.time_ns = MINIMUM(sample.time_ns, now_ns);
        requests_add_from(&intake->agent->requests, &sample, intake->owner);
    }
    return true;
}

void intake_close(struct intake *intake)
{
    for (size_t i = 0; i < BUFFER_COUNT(&intake->modules, uint16_t); i++)
        modules_release(&intake->agent->modules, ((const uint16_t *)intake->modules.data)[i]);
    intake->agent->requests.store.has_garbage |= intake->modules.size > 0;
    buffer_free(&intake->modules);
    ledger_release(intake->ledger, intake->account);
}
