#include "collector/gather/inspect.h"

#include "collector/gather/compose.h"
#include "collector/gather/workspace.h"
#include "collector/unwind/sleeper.h"

#include <errno.h>

static bool has_run(struct target *target, pid_t tid, int64_t cpu_ns)
{
    return target->operations->thread_cpu_ns(target, tid) != cpu_ns;
}

/* Where /proc tells nothing at all, only the thread's clock says whether it is still there. */
static enum finding inspect_without_rights(struct target *target, pid_t tid, int64_t cpu_ns)
{
    const int runnable = task_is_runnable(target_task(target, tid), &target->gatherer->text);
    if (runnable >= 0)
        return runnable ? FOUND_AWAKE : FOUND_HIDDEN;
    const int64_t later_ns =
        runnable == -ESRCH ? -1 : target->operations->thread_cpu_ns(target, tid);
    return later_ns < 0 ? FOUND_GONE : later_ns != cpu_ns ? FOUND_AWAKE : FOUND_HIDDEN;
}

static void copy_stack(struct target *target, const struct thread_details *details,
                       struct raw_stack *stack)
{
    stack_copy_take(target->unwinder.space.memory,
                    (struct stack_bounds){details->stack_low, details->stack_high}, &stack->cursor,
                    stack->copies, target->gatherer->workspace->stack);
    if (target->main_root - stack->copies[0].start <= stack->copies[0].size && !stack->cursor.root)
        stack->cursor.root = target->main_root;
}

enum finding inspect_thread(struct target *target, const struct target_thread *thread,
                            int64_t cpu_ns, struct inspection *inspection)
{
    *inspection = (struct inspection){.wait.state = STATE_BLOCKED};
    const int error = task_read_wait(target_task(target, thread->tid), &inspection->wait);
    if (error < 0) {
        const enum finding finding = inspect_without_rights(target, thread->tid, cpu_ns);
        if (finding == FOUND_HIDDEN)
            target->hidden_error = error;
        return finding;
    }
    if (inspection->wait.state == STATE_RUNNING)
        return FOUND_AWAKE;

    struct thread_details details;
    struct raw_stack stack = sleeper_from_wait(&inspection->wait);
    target->operations->refresh_code(target);
    if (target->has_other_word_size) {
        *inspection = (struct inspection){.wait.state = STATE_BLOCKED};
        target->hidden_error = -ENOEXEC;
        return FOUND_HIDDEN;
    }
    stack.generation = unwinder_generation(&target->unwinder);
    stack.time_ns = monotonic_ns();
    target_read_thread(target, thread, &details);
    copy_stack(target, &details, &stack);
    const struct trace_span span = spans_read_sleeper(target, thread);
    if (has_run(target, thread->tid, cpu_ns))
        return FOUND_AWAKE;

    struct sample sample = {.time_ns = stack.time_ns, .span = span};
    stack.tid = thread->inner_tid;
    stack.handle = details.handle;
    stack.stands_still = true;
    const uint32_t live_reads = target->unwinder.live_reads;
    compose_sleeper(target, &stack, &sample);
    /* A runtime's frames and stacks were read from the thread itself, not from the copy. */
    if ((sample.text_size > 0 || target->unwinder.live_reads != live_reads) &&
        has_run(target, thread->tid, cpu_ns))
        return FOUND_AWAKE;
    inspection->stack =
        saved_stack_new(target, &sample, inspection->wait.state, details.labels, stack.generation);
    return FOUND_ASLEEP;
}

static const char *hidden_cause(const struct target *target)
{
    const bool is_own = target->unwinder.space.is_own;
    if (target->hidden_error == -EACCES)
        return is_own ? "it is not dumpable, as after setuid, so /proc hides where they wait"
                      : "it is not dumpable, as after setuid, or kernel.yama.ptrace_scope is set, "
                        "so /proc hides where they wait from all but CAP_SYS_PTRACE";
    if (target->hidden_error == -ENOEXEC)
        return BY_WORD_SIZE("it is a 32-bit program", "it is a 64-bit program");
    if (target->hidden_error == -EMFILE)
        return is_own ? "it has no descriptor left (ulimit -n) to read /proc with"
                      : "pprofd has no descriptor left (ulimit -n) to read /proc with";
    return "its /proc does not show them, as in another pid namespace or under gVisor";
}

void inspect_explain_hidden(struct target *target, enum profile_kind kind, bool signalled)
{
    if (signalled && target->channel)
        target_note(target, kind,
                    "sleeping threads of process %d were signalled, as signal=1 allows; "
                    "any that did not answer are [unsampled]",
                    target->pid);
    else
        target_note(target, kind, "sleeping threads of process %d are [unsampled]: %s%s",
                    target->pid, hidden_cause(target),
                    target->channel
                        ? ". signal=1 shows them, but can make their system calls fail with EINTR"
                        : "");
}
