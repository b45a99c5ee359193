/* The kernel lets no socket linger when an exiting thread closes it. So a job has two threads: the
 * holder takes a copy of the descriptor table, the closer closes the connections in the collector's
 * table, and the holder then exits with the last references.
 *
 * They come from clone, since the C library's setuid would wait for a thread of its own that is
 * stuck. They inherit the collector's mask, which blocks every signal, have no thread-local storage
 * of their own, and so make only raw system calls. */
#include "collector/embedded/disposal.h"

#include "collector/base/buffer.h"
#include "collector/base/raw_syscall.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>

enum {
    JOBS_MAX = 32,
    SPARE_JOBS = 8, /* enough for all the connections that the leader can have */
    FILES_MAX = 16,
    FILES_PER_USER_MAX = 4,
    CONNECTIONS_PER_JOB = 256,
    STACK_BYTES = 16 << 10,
};

enum step { STEP_ADDED, STEP_FILE_CLOSED, STEP_TABLE_COPIED, STEP_CONNECTIONS_CLOSED };

struct job_thread {
    pid_t tid; /* 0 until it is started */
    _Alignas(16) char stack[STACK_BYTES];
};

struct disposal_job {
    uint32_t count; /* of connections; 0 marks a free job */
    int connections[CONNECTIONS_PER_JOB];
    int file;
    uid_t user;
    _Atomic uint32_t step; /* sequentially consistent, since it is seldom used */
    struct job_thread closer, holder;
};

#define FOR_EACH_JOB(job, disposal)                                                                \
    for (struct disposal_job *job = (disposal)->jobs; job && job < (disposal)->jobs + JOBS_MAX;    \
         job++)

/* The stack protector's value is in the collector's storage, which may have been freed. */
#define WITHOUT_TLS __attribute__((no_stack_protector))

WITHOUT_TLS static void announce_step(struct disposal_job *job, enum step step)
{
    job->step = step;
    RAW_SYSCALL(SYS_futex, &job->step, FUTEX_WAKE_PRIVATE, 1);
}

WITHOUT_TLS static void await_step(struct disposal_job *job, enum step step)
{
    for (uint32_t now; (now = job->step) < step;)
        RAW_SYSCALL(SYS_futex, &job->step, FUTEX_WAIT_PRIVATE, now, 0);
}

WITHOUT_TLS static int run_closer(void *context)
{
    struct disposal_job *const job = context;
    RAW_SYSCALL(SYS_prctl, PR_SET_NAME, "pprofd-close");
    if (job->file >= 0)
        RAW_SYSCALL(SYS_close, job->file);
    announce_step(job, STEP_FILE_CLOSED);
    await_step(job, STEP_TABLE_COPIED);
    for (uint32_t i = 0; i < job->count; i++)
        RAW_SYSCALL(SYS_close, job->connections[i]);
    announce_step(job, STEP_CONNECTIONS_CLOSED);
    return 0;
}

WITHOUT_TLS static int run_holder(void *context)
{
    struct disposal_job *const job = context;
    RAW_SYSCALL(SYS_prctl, PR_SET_NAME, "pprofd-close");
    await_step(job, STEP_FILE_CLOSED);
    RAW_SYSCALL(SYS_close_range, INT_MAX, INT_MAX, CLOSE_RANGE_UNSHARE);
    announce_step(job, STEP_TABLE_COPIED);
    await_step(job, STEP_CONNECTIONS_CLOSED);
    return 0;
}

static bool start_once(struct job_thread *thread, int (*run)(void *), struct disposal_job *job)
{
    const int flags =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
    if (thread->tid <= 0)
        thread->tid = clone(run, thread->stack + STACK_BYTES, flags, job);
    return thread->tid > 0;
}

static bool has_ended(const struct job_thread *thread)
{
    return RAW_SYSCALL(SYS_tgkill, getpid(), thread->tid, 0) < 0;
}

void disposal_run(struct disposal *disposal)
{
    FOR_EACH_JOB(job, disposal)
    if (job->count > 0 && start_once(&job->holder, run_holder, job) &&
        start_once(&job->closer, run_closer, job) && has_ended(&job->closer) &&
        has_ended(&job->holder))
        job->count = 0;
}

/* Without memory they stay open, which at least holds nothing up. */
void disposal_add(struct disposal *disposal, int connection, int file, uid_t user)
{
    if (!disposal->jobs)
        disposal->jobs = pages_allocate(JOBS_MAX * sizeof *disposal->jobs);
    FOR_EACH_JOB(job, disposal)
    {
        if (job->count == 0) {
            job->file = file;
            job->user = user;
            job->step = STEP_ADDED;
            job->closer.tid = job->holder.tid = 0;
        } else if (file >= 0 || job->file >= 0 || job->closer.tid > 0 ||
                   job->count == CONNECTIONS_PER_JOB) {
            continue;
        }
        job->connections[job->count++] = connection;
        return;
    }
}

static int count_jobs(const struct disposal *disposal)
{
    int used = 0;
    FOR_EACH_JOB(job, disposal)
    used += job->count > 0;
    return used;
}

bool disposal_has_room(const struct disposal *disposal)
{
    return count_jobs(disposal) < JOBS_MAX - SPARE_JOBS;
}

bool disposal_has_room_for_file(const struct disposal *disposal, uid_t user)
{
    int files = 0, of_user = 0;
    FOR_EACH_JOB(job, disposal)
    {
        files += job->count > 0 && job->file >= 0;
        of_user += job->count > 0 && job->file >= 0 && job->user == user;
    }
    return files < FILES_MAX && of_user < FILES_PER_USER_MAX && disposal_has_room(disposal);
}

void disposal_forget(struct disposal *disposal)
{
    /* Their stacks are in it, and a thread that is stuck may outlast the profiler. */
    if (count_jobs(disposal) == 0)
        pages_free(disposal->jobs, JOBS_MAX * sizeof *disposal->jobs);
    disposal->jobs = NULL;
}
