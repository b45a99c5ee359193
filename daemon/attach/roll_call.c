#include "daemon/attach/roll_call.h"

#include "collector/base/clock.h"
#include "daemon/attach/glance.h"

#include <string.h>

#define ANSWER_WAIT_NS (100 * MILLISECOND_NS)
#define PAUSE_NS (2 * MILLISECOND_NS)

struct answer {
    struct follower *follower;
    bool done;
    bool gone;
    bool has_run;
    struct task_times times;
    struct glance glance;
    struct mutex_wait mutex;
};

struct answers {
    struct answer *each;
    size_t count;
};

static bool ask(struct target *target, struct answer *answer, int64_t began_ns)
{
    const struct follower *const follower = answer->follower;
    const struct kept *const latest = follower->account.running;
    if (answer->glance.wait.state == STATE_RUNNING && latest && latest->time_ns >= began_ns)
        return answer->has_run = true;
    const struct task_times before = answer->times;
    answer->gone = task_read_times(target_task(target, follower->tid), &answer->times) < 0 ||
                   !glance_take(target, follower->tid, &answer->times, &answer->glance);
    answer->has_run |= before.turns > 0 && !task_times_equal(&before, &answer->times);
    return answer->gone || answer->glance.wait.state != STATE_RUNNING;
}

static void gather(struct sampler *sampler, struct answers answers)
{
    const int64_t began_ns = monotonic_ns();
    for (int64_t deadline_ns = 0;;) {
        size_t left = 0;
        for (struct answer *answer = answers.each; answer < answers.each + answers.count;
             answer++) {
            answer->done = answer->done || ask(sampler->target, answer, began_ns);
            left += !answer->done;
        }
        deadline_ns = deadline_ns ? deadline_ns : monotonic_ns() + ANSWER_WAIT_NS;
        if (left == 0 || monotonic_ns() >= deadline_ns)
            return;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
        sampler_drain(sampler);
    }
}

/* A mutex holds its owner's id in the process's own pid namespace. */
static void translate_owners(struct target *target, struct answers answers)
{
    const pid_t pid = target->collection.pid;
    if (target_read_inner_id(target, pid) == pid)
        return;
    CLEANUP(free_pointer) pid_t *inner = calloc(answers.count, sizeof *inner);
    for (size_t i = 0; inner && i < answers.count; i++)
        inner[i] = target_read_inner_id(target, answers.each[i].follower->tid);
    for (struct answer *answer = answers.each; answer < answers.each + answers.count; answer++) {
        const pid_t owner = answer->mutex.owner;
        answer->mutex.owner = 0;
        for (size_t i = 0; inner && owner && i < answers.count; i++)
            if (inner[i] == owner)
                answer->mutex.owner = answers.each[i].follower->tid;
    }
}

/* Owners show a true cycle only if every waiter in it stood still while they were read. */
static void find_mutex_owners(struct target *target, struct answers answers)
{
    for (struct answer *answer = answers.each; answer < answers.each + answers.count; answer++)
        answer->mutex = task_find_mutex(answer->follower->tid, &answer->glance.wait);
    for (struct answer *answer = answers.each; answer < answers.each + answers.count; answer++) {
        struct task_times now;
        if (answer->mutex.owner &&
            (task_read_times(target_task(target, answer->follower->tid), &now) < 0 ||
             !task_times_equal(&now, &answer->times)))
            answer->mutex.owner = 0;
    }
    translate_owners(target, answers);
}

static void emit(struct target *target, struct answer *answer, const struct flush *flush)
{
    struct sample sample = {
        .kind = PROFILE_THREADS,
        .time_ns = flush->time_ns,
        .round = flush->round,
        .key = (uint64_t)answer->follower->tid,
        .values = {1, answer->times.cpu_ns, answer->mutex.owner, (int64_t)answer->mutex.address}};
    target_read_name(target, answer->follower->tid, sample.thread);
    int state = answer->glance.wait.state;
    const struct kept *stack = answer->glance.stack;
    if (state == STATE_RUNNING) {
        state = answer->has_run ? STATE_RUNNING : STATE_RUNNABLE;
        stack = answer->follower->account.running;
        if (!stack)
            stack = answer->glance.stack = glance_unsampled(state);
    }
    if (!answer->done)
        sink_note(&target->collection.sink, PROFILE_THREADS,
                  "threads that were awake but gave no sample in time show "
                  "their last CPU sample, or [unsampled]");
    kept_emit(&target->collection, stack, state, sample);
}

void roll_call(struct sampler *sampler, const struct flush *flush)
{
    struct target *const target = sampler->target;
    struct roster *const roster = sampler->roster;
    roster_list(roster);
    CLEANUP(free_pointer) struct answer *each = calloc(roster_count(roster) + 1, sizeof *each);
    if (!each || target_has_ended(target)) {
        sink_note(&target->collection.sink, PROFILE_THREADS, "%s",
                  each ? "the process has ended" : "out of memory");
        return;
    }
    const struct answers answers = {each, roster_count(roster)};
    for (size_t i = 0; i < answers.count; i++)
        each[i].follower = roster_at(roster, i);
    gather(sampler, answers);
    find_mutex_owners(target, answers);
    for (size_t i = 0; i < answers.count; i++) {
        if (!each[i].gone)
            emit(target, &each[i], flush);
        kept_free(each[i].glance.stack);
    }
}
