/* A host's own seccomp filters. One for a single thread is met by making no system call there; one
 * for all threads would bind the profiler's too, so the profiler stops. */
#include "collector/capture/preload/seccomp.h"

#include "collector/base/raw_syscall.h"
#include "collector/base/say.h"
#include "collector/capture/preload/environment.h"
#include "collector/capture/preload/signals.h"
#include "collector/capture/supervised/agent.h"
#include "collector/capture/thread_life.h"
#include "collector/channel/family_key.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

/* The filters, of any thread or child of vfork, under which no child can be profiled. */
static _Atomic int strict_filters;
/* Those under which the profiler cannot be stopped and started again. */
static _Atomic int binding_filters;

static bool is_taken(uint16_t test, uint32_t value, uint32_t operand)
{
    switch (test) {
    case BPF_JEQ:
        return value == operand;
    case BPF_JGT:
        return value > operand;
    case BPF_JGE:
        return value >= operand;
    default:
        return value & operand;
    }
}

/* Runs the filter for one system call. It follows what filters do to tell system calls apart, and
 * expects the worst of anything else, such as a test of an argument. */
static uint32_t action_for(const struct sock_fprog *filter, uint32_t number)
{
    uint32_t value = 0;
    for (size_t i = 0; i < filter->len; i++) {
        const struct sock_filter step = filter->filter[i];
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, nr))
            value = number;
        else if (step.code == (BPF_LD | BPF_W | BPF_ABS) &&
                 step.k == offsetof(struct seccomp_data, arch))
            value = ARCH_AUDIT;
        else if (step.code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step.k;
        else if (step.code == (BPF_JMP | BPF_JA))
            i += step.k;
        else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
            i += is_taken(BPF_OP(step.code), value, step.k) ? step.jt : step.jf;
        else
            return step.code == (BPF_RET | BPF_K) ? step.k & SECCOMP_RET_ACTION_FULL
                                                  : SECCOMP_RET_KILL_PROCESS;
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static bool allows(const struct sock_fprog *filter, uint32_t number)
{
    const uint32_t action = action_for(filter, number);
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

/* For a call that the profiler can do without, but will try. */
static bool spares(const struct sock_fprog *filter, uint32_t number)
{
    return allows(filter, number) || action_for(filter, number) == SECCOMP_RET_ERRNO;
}

static bool allows_all(const struct sock_fprog *filter, const uint16_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!allows(filter, (uint32_t)syscall_widened(numbers[i])))
            return false;
    return true;
}

/* The calls that look at a child's file, and those of a profiler that the dynamic linker does not
 * make as well. The C library's locks use a futex that is not widened. */
static bool allows_profiled_children(const struct sock_fprog *filter)
{
    static const uint16_t needed[] = {
        SYS_close,         SYS_faccessat,      CALL_FSTATAT,     SYS_openat,
        SYS_pread64,       SYS_clock_gettime,  SYS_close_range,  SYS_connect,
        SYS_epoll_create1, SYS_epoll_ctl,      SYS_epoll_pwait,  SYS_fcntl,
        SYS_futex,         SYS_getdents64,     SYS_getpid,       SYS_gettid,
        SYS_madvise,       SYS_mremap,         SYS_prlimit64,    SYS_recvmsg,
        SYS_rt_sigaction,  SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_tgsigqueueinfo,
        SYS_sendmsg,       SYS_sigaltstack,    SYS_socket,       SYS_timer_create,
        SYS_timer_delete,  SYS_timer_settime,  SYS_clone};
    static const uint16_t needed_to_join[] = {SYS_ftruncate, SYS_geteuid,      SYS_getsockopt,
                                              SYS_getuid,    SYS_memfd_create, CALL_SLEEP,
                                              SYS_prctl,     SYS_read,         SYS_tgkill};
    return filter && allows_all(filter, needed, COUNT_OF(needed)) && allows(filter, SYS_futex) &&
           spares(filter, SYS_process_vm_readv) &&
           (!TICK_INTERRUPTS_WAITS || spares(filter, SYS_rt_sigpending)) &&
           (!supervised_is_wanted() ||
            allows_all(filter, needed_to_join, COUNT_OF(needed_to_join)));
}

/* For a filter that allows profiled children. */
static bool allows_restarting(const struct sock_fprog *filter)
{
    static const uint16_t needed[] = {
        SYS_accept4,    SYS_bind,      SYS_dup,        SYS_eventfd2,      SYS_exit,   SYS_getuid,
        SYS_geteuid,    SYS_getrandom, SYS_getsockopt, SYS_listen,        CALL_MMAP,  SYS_mprotect,
        SYS_munmap,     SYS_ppoll,     SYS_prctl,      SYS_rt_sigpending, CALL_SLEEP, SYS_read,
        SYS_setsockopt, SYS_tgkill,    SYS_write,      SYS_writev};
    /* Only a filter that allows whatever it does not name can be trusted with the rest. */
    return allows(filter, UINT16_MAX) && allows_all(filter, needed, COUNT_OF(needed));
}

/* A program joins its supervisor only under as many filters as the key says are harmless. */
static void count_harmless_filter(int change)
{
    const char *const present = secure_getenv(SUPERVISOR_VARIABLE);
    struct family_key key;
    char text[FAMILY_TEXT_MAX];
    if (!present || !family_key_parse(present, NULL, &key))
        return;
    key.filters += (uint64_t)change;
    family_key_format(&key, text);
    environment_overwrite(SUPERVISOR_VARIABLE, text);
}

static bool stop_for_filter(void)
{
    struct shield shield;
    if (!library_enter(&shield, LONG_LOCK_WAIT_NS))
        return false;
    /* A gatherer that is stopped cannot close its perf events, whose signal must not be handled. */
    if (!library_stop(DEPART_STOP) && overflow_has_had_event())
        signals_change_directly(sampling_signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    library_leave(&shield);
    say(STDERR_FILENO,
        "no longer profiling: the program is putting all its threads under a seccomp filter");
    return true;
}

static void set_confined(bool confined)
{
    this_thread.confined = confined;
    thread_confined(&library.registry, this_thread.slot, confined);
}

/* What a perf event sent the thread would stay queued, and reach the next program. */
static void bar_signal(void)
{
    masks_bar_signal(true);
    if (!profiled_freely() || !overflow_has_had_event())
        return;
    overflow_pause_events();
    sigwait_discard_ours();
}

/* Returns whether the filter binds a process in which the profiler does not run, as far as that can
 * be told from a child of vfork. */
static bool prepare_all_threads(struct seccomp_change *change)
{
    const bool was_confined = this_thread.confined;
    this_thread.confined = was_confined && !change->may_call;
    change->stopped = stop_for_filter();
    const bool is_ours =
        !library.running && !is_confined() && (library.pid == 0 || is_our_process());
    this_thread.confined = was_confined;
    return is_ours;
}

struct seccomp_change seccomp_before_filter(const struct sock_fprog *filter, bool all_threads)
{
    QUIETLY;
    struct seccomp_change change = {0};
    if (filter && !filter->filter)
        return change;
    change.strict = !allows_profiled_children(filter);
    strict_filters += change.strict;
    change.binding = change.strict || !allows_restarting(filter);
    change.may_call = atomic_fetch_add(&binding_filters, change.binding) == 0;
    change.harmless = !change.strict;
    if (change.harmless)
        count_harmless_filter(1);
    if (library.running && !profiled())
        return change;
    change.confined_all = all_threads && prepare_all_threads(&change) && change.strict;
    change.barred_signal =
        filter && signal_held && !this_thread.signal_barred && !allows(filter, SYS_rt_sigreturn);
    if (change.barred_signal)
        bar_signal();
    change.confined = !this_thread.confined;
    if (change.confined)
        set_confined(true);
    library.all_confined |= change.confined_all;
    return change;
}

void seccomp_after_refusal(const struct seccomp_change *change)
{
    QUIETLY;
    strict_filters -= change->strict;
    binding_filters -= change->binding;
    if (change->harmless)
        count_harmless_filter(-1);
    if (change->confined_all)
        library.all_confined = false;
    if (change->confined)
        set_confined(false);
    if (change->barred_signal)
        masks_bar_signal(false);
    const bool was_confined = this_thread.confined;
    this_thread.confined = was_confined && !change->may_call;
    if (change->stopped && library_restart() == 0)
        say(STDERR_FILENO, "profiling again: the filter was refused");
    this_thread.confined = was_confined;
}

bool seccomp_forbids_children(void)
{
    return strict_filters > 0;
}
