#include "collector/embedded/intake.h"

#include "collector/embedded/agent.h"

#include <string.h>
#include <sys/sysinfo.h>

enum { MODULES_ADDED_MAX = MODULES_MAX / 4 }; /* by one member */

static int processors(void)
{
    static int count;
    if (count == 0)
        count = get_nprocs_conf();
    return count;
}

/* A file is known by what it is, not by what the member says of it; and with no file, a member can
 * name a module that we have, but cannot alter it. */
bool intake_module(struct intake *intake, const struct message *message, int *fd)
{
    struct file_identity identity = message->module.identity, real;
    if (*fd >= 0 && !file_identity_read(*fd, &real))
        return false;
    if (*fd >= 0 && identity.inode != 0 && memcmp(&real, &identity, sizeof real) != 0)
        identity = (struct file_identity){0};
    /* A copy of a module, which we cannot check, serves only processes of the user that sent it. */
    if (identity.inode == 0)
        identity.device = intake->peer.uid == geteuid() ? 0 : (uint64_t)intake->peer.uid + 1;

    const size_t number = message->module.number, known = BUFFER_COUNT(&intake->modules, uint16_t);
    if (number >= known &&
        !buffer_extend(&intake->modules, (number + 1 - known) * sizeof(uint16_t)))
        return false;
    uint16_t *const ours = (uint16_t *)intake->modules.data + number;
    modules_release(&agent.modules, *ours);
    const uint32_t before = agent.modules.count;
    *ours = intake->modules_added < MODULES_ADDED_MAX
                ? (uint16_t)modules_acquire(&agent.modules, &message->module.info, &identity,
                                            take_fd(fd))
                : 0;
    intake->modules_added += agent.modules.count - before;
    if (*ours != 0 && agent.modules.count > before && intake->peer.uid == geteuid())
        modules_get(&agent.modules, *ours)->path_trusted = true;
    return true;
}

void intake_unmapped(struct intake *intake, uint64_t number)
{
    if (number >= BUFFER_COUNT(&intake->modules, uint16_t))
        return;
    uint16_t *const ours = (uint16_t *)intake->modules.data + number;
    modules_release(&agent.modules, *ours);
    *ours = 0;
    agent.requests.store.has_garbage = true;
}

static uint32_t translate(const struct intake *intake, const struct sample *sample, frame_t *frames)
{
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        const uint32_t theirs = frame_module(sample->frames[i]);
        frames[i] = sample->frames[i];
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

bool intake_samples(struct intake *intake, const struct message *message, size_t size)
{
    const int64_t now_ns = monotonic_ns();
    const int64_t possible_ns = (now_ns - intake->connected_ns + BACKLOG_NS) * processors();
    for (size_t at = sizeof message->type, taken; at < size; at += taken) {
        struct sample sample;
        frame_t frames[SAMPLE_FRAMES_MAX];
        taken = wire_read_sample((const char *)message + at, size - at, &sample);
        if (taken == 0)
            return false;
        intake->cpu_ns += sample.kind == PROFILE_CPU ? sample.values[0] : 0;
        if (intake->cpu_ns > possible_ns)
            return false;
        sample.frame_count = translate(intake, &sample, frames);
        sample.frames = frames;
        sample.pid = intake->peer.pid;
        sample.time_ns = MINIMUM(sample.time_ns, now_ns);
        requests_add(&agent.requests, &sample);
    }
    return true;
}

void intake_close(struct intake *intake)
{
    for (size_t i = 0; i < BUFFER_COUNT(&intake->modules, uint16_t); i++)
        modules_release(&agent.modules, ((const uint16_t *)intake->modules.data)[i]);
    agent.requests.store.has_garbage |= intake->modules.size > 0;
    buffer_free(&intake->modules);
}
