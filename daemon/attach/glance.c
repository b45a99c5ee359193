#include "daemon/attach/glance.h"

#include "collector/base/clock.h"
#include "collector/sample/sleeper.h"

#include <errno.h>

struct kept *glance_unsampled(int state)
{
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    return kept_new(&(struct sample){.frames = &frame, .frame_count = 1}, state, 0, 0);
}

static bool glance_without_rights(struct target *target, struct task task, struct glance *glance)
{
    const int runnable = task_is_runnable(task, &target->collection.text);
    glance->wait.state = runnable > 0 ? STATE_RUNNING : STATE_BLOCKED;
    if (runnable == 0)
        glance->stack = glance_unsampled(STATE_BLOCKED);
    return runnable >= 0;
}

bool glance_take(struct target *target, pid_t tid, const struct task_times *times,
                 struct glance *glance)
{
    static uint8_t copy[SLEEPER_COPY_BYTES];
    const struct task task = target_task(target, tid);
    *glance = (struct glance){0};
    const int error = task_read_wait(task, &glance->wait);
    if (error < 0)
        return error != -ESRCH && glance_without_rights(target, task, glance);
    if (glance->wait.state == STATE_RUNNING)
        return true;

    struct raw_stack stack = sleeper_from_wait(&glance->wait);
    stack.generation = target->generation;
    stack.time_ns = monotonic_ns();
    sleeper_copy(tid, (struct stack_bounds){0}, copy, &stack);
    struct task_times after;
    if (task_read_times(task, &after) < 0)
        return false;
    if (!task_times_equal(times, &after)) {
        glance->wait = (struct task_wait){.state = STATE_RUNNING};
        return true;
    }
    if (target->main_root - stack.copies[0].start <= stack.copies[0].size)
        stack.cursor.root = target->main_root;

    struct unwinder *const unwinder = &target->collection.unwinder;
    frame_t frames[STACK_FRAMES_MAX + 1];
    target_refresh(target);
    sleeper_recover(unwinder, &stack);
    const struct sample sample = {.time_ns = stack.time_ns,
                                  .frames = frames,
                                  .frame_count = unwinder_finish(unwinder, &stack, frames)};
    glance->stack = kept_new(&sample, glance->wait.state, 0, stack.generation);
    return true;
}
