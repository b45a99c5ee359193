/* Part of pprofd.h. */

/* Labels, such as a route or a tenant, go on the samples of the thread that carries them. These
 * three take no lock, allocate nothing, and work whether or not the profiler is running. See
 * pprofd_label_set(3). */

/* Stands for a thread's labels, on any thread, for the life of the process. 0 is no labels. */
typedef unsigned pprofd_labels;

/* Sets one of the calling thread's labels, or removes it if `value` is null or empty. -EINVAL for a
 * bad key. -E2BIG or -ENOSPC past a limit, in which case the samples say [overflow]. */
int pprofd_label_set(const char *key, const char *value);
pprofd_labels pprofd_labels_save(void);
/* Replaces all the calling thread's labels. -EINVAL for a number that was never saved. */
int pprofd_labels_restore(pprofd_labels labels);

/* Set `size`; later releases add members at the end. */
struct pprofd_registers {
    size_t size; /* sizeof(struct pprofd_registers) */
    unsigned long pc;
    unsigned long sp;
    unsigned long fp;
    unsigned long general[32]; /* by DWARF number; 0 past the processor's last */
};

/* Stops another thread of this process, named by its gettid(), for at most a second, and reads its
 * registers unless `registers` is null. The thread may hold any lock, malloc's included. If it was
 * asleep, its system call may fail with EINTR. -ESRCH if it has ended, -EDEADLK if it is the
 * caller, -EBUSY if it is frozen, -ETIMEDOUT if it does not answer. This and the next two may be
 * called in a signal handler. See pprofd_freeze(3). */
int pprofd_freeze(int thread_id, struct pprofd_registers *registers);
/* Lets go a thread that the caller froze. -ETIMEDOUT if it had gone on by itself. */
int pprofd_thaw(int thread_id);
/* Freezes a thread just long enough to copy its stack. Writes its program counter and then each
 * return address, and returns how many. The last is null if the stack goes on beyond them. */
int pprofd_backtrace(int thread_id, void **addresses, int capacity);

/* Writes a profile to a descriptor, as gzipped pprof. `name` is "profile" or "wall", which cover
 * the next `milliseconds`; or "threads", "threadcreate", "heap", "mutex" or "block", with 0.
 * "profile" with 0 is the whole history. -ENOTSUP in a process that does not hold the port. See
 * pprofd_write_profile(3). */
int pprofd_write_profile(int fd, const char *name, unsigned milliseconds);
