#include "collector/embedded/family_time.h"

#include "collector/capture/registry.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/ledger_account.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    TIME_DIVISOR = 1000, /* counting may take this part of the time, beyond a burst */
    BUSY_INTERVAL_NS = 100 * MILLISECOND_NS, /* while an unprofiled process is running */
    /* A process is taken to have no library once it has used this much without joining, or has been
     * silent for this long. */
    SILENT_CPU_NS = 30 * MILLISECOND_NS,
    SILENT_NS = 500 * MILLISECOND_NS,
    TASK_EXITING = 0x4,             /* the kernel's PF_EXITING */
    RESIDUE_NS_MAX = 2 * SECOND_NS, /* above what an honest member's own balance leaves */
};

#define BURST_NS (20 * SECOND_NS)

static struct ledger *ledger_of(const struct family_time *time)
{
    return &time->agent->peers.ledger;
}

static bool is_known(void *context, pid_t pid)
{
    FOR_EACH_LIVE_ACCOUNT (account, ledger_of(context))
        if (account->pid == pid)
            return true;
    return false;
}

static void add_descendant(void *context, pid_t pid)
{
    ledger_add(ledger_of(context), pid);
}

static bool proc_is_ours(int proc)
{
    char text[16] = "";
    return readlinkat(proc, "self", text, sizeof text - 1) > 0 &&
           strtol(text, NULL, 10) == getpid();
}

/* Asking takes nothing from the host, whose children stay to be waited for. */
static bool may_have_children(const struct family_time *time)
{
    siginfo_t info;
    return ledger_of(time)->limit > 1 || time->agent->host.registry->filtered ||
           waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD;
}

static void search(struct family_time *time)
{
    if (!time->can_see_others)
        return;
    if (may_have_children(time))
        descendants_search(&time->descendants);
    else
        descendants_note_none(&time->descendants);
}

static int64_t own_reaped_ns(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND_NS +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND_NS;
}

static uint64_t ticks_since_boot(void)
{
    return (uint64_t)(clock_ns(CLOCK_BOOTTIME) / proc_ticks_ns(1));
}

/* What a process has used before the balance was opened is owed to no profile. */
static void enter(struct family_time *time, struct ledger_account *account, uint64_t start_ticks)
{
    struct family_balance *const balance = &time->agent->gatherer.family;
    account->opening = time->opening;
    if (account->silent_ns == 0)
        account->silent_ns =
            monotonic_ns() - proc_ticks_ns(ticks_since_boot()) + proc_ticks_ns(start_ticks);
    if (start_ticks >= time->opened_ticks)
        return;
    ledger_read_clock(ledger_of(time), account);
    account->excused_ns += MAXIMUM(account->allowance.kernel_ns - ledger_accounted_ns(account), 0);
    balance->accounted_ns += account->pid != 0 ? account->reaped_ns : 0;
}

static void read_reaped_totals(struct family_time *time)
{
    struct ledger *const ledger = ledger_of(time);
    FOR_EACH_LIVE_ACCOUNT (account, ledger) {
        if (account->pid == getpid() || !time->can_see_others ||
            !ledger_read_stat(ledger, account->pid))
            continue;
        account->reaped_ns = ledger_children_ns(ledger);
        account->is_ending = proc_stat_field(ledger->text.data, STAT_FLAGS) & TASK_EXITING &&
                             proc_stat_field(ledger->text.data, STAT_THREADS) <= 1;
        if (account->opening != time->opening)
            enter(time, account, proc_stat_field(ledger->text.data, STAT_START_TIME));
    }
}

/* Returns whether it had used any time. */
static bool show_unprofiled(struct family_time *time, struct ledger_account *account)
{
    struct gatherer *const gatherer = &time->agent->gatherer;
    const int64_t period_ns = SECOND_NS / gatherer->demand.hz[PROFILE_CPU];
    const int64_t used_ns = account->allowance.kernel_ns - ledger_accounted_ns(account);
    const bool is_long_silent = monotonic_ns() - account->silent_ns >= SILENT_NS;
    char name[THREAD_NAME_MAX] = "";
    if (used_ns <= 0 || ((used_ns < SILENT_CPU_NS || account->is_ending) && !is_long_silent) ||
        task_read_name((struct task){gatherer->proc, account->pid, account->pid}, name) < 0)
        return false;
    account->allowance.granted_ns[ALLOWANCE_SLOW] += used_ns;
    time->carry_ns += used_ns;
    family_balance_show(gatherer,
                        (struct cpu_fill){account->pid, .unprofiled = name, .period_ns = period_ns,
                                          .periods = time->carry_ns / period_ns});
    time->carry_ns %= period_ns;
    if (is_long_silent && used_ns >= period_ns && !account->is_ending)
        sink_note_about(&gatherer->sink, account->pid, PROFILE_CPU,
                        "process %d (%s) does not have the library or cannot reach its leader, so "
                        "its time is [unsampled]: `pprofd run --supervise` can sample it",
                        account->pid, name);
    return used_ns >= period_ns;
}

static int64_t member_residue_ns(const struct ledger_account *account)
{
    const int64_t residue_ns =
        MINIMUM(account->covered_ns, account->allowance.kernel_ns) - ledger_accounted_ns(account);
    return account->covered_ns == 0 ? 0 : MINIMUM(residue_ns, (int64_t)RESIDUE_NS_MAX);
}

/* The totals are read first. So a process that is reaped meanwhile is counted once or not yet, and
 * one that is in a total has had its last messages read. */
static void count(struct family_time *time)
{
    struct agent *const agent = time->agent;
    struct ledger *const ledger = ledger_of(time);
    const int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    search(time);
    struct family_count count = {.reaped_ns = own_reaped_ns()};
    read_reaped_totals(time);
    peers_read_ended(&agent->peers);
    bool any_busy = false;
    FOR_EACH_LIVE_ACCOUNT (account, ledger) {
        /* Also if it ended before it was entered, or its samples would count a second time. */
        if (account->connections == 0)
            ledger_read_clock(ledger, account);
        if (account->pid == 0 || account->opening != time->opening)
            continue;
        count.reaped_ns += account->reaped_ns;
        if (account->connections > 0)
            family_count_add(&count, account->pid, member_residue_ns(account));
        else
            any_busy |= show_unprofiled(time, account);
    }
    family_count_add(&count, getpid(), cpu_balance_residue_ns(&agent->local.target.balance));
    family_balance_check(&agent->gatherer, &count);
    const int64_t now_ns = monotonic_ns();
    time->paid_ns = MAXIMUM(time->paid_ns, now_ns - BURST_NS) +
                    (clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * TIME_DIVISOR;
    time->paid_ns = MINIMUM(time->paid_ns, now_ns + BURST_NS);
    time->due_ns = any_busy ? MAXIMUM(now_ns + BUSY_INTERVAL_NS, time->paid_ns) : NO_DEADLINE;
}

static void open_balance(struct family_time *time)
{
    struct gatherer *const gatherer = &time->agent->gatherer;
    time->opening++;
    time->opened_ticks = ticks_since_boot();
    family_balance_open(&gatherer->family, own_reaped_ns());
}

/* While there are no children, that is noted, so that a search need never read about every process
 * on the machine. */
static void watch_for_children(struct family_time *time, bool routine)
{
    const int proc = time->agent->gatherer.proc;
    const bool is_first = !time->descendants.context;
    if (is_first) {
        time->descendants =
            (struct descendants){.context = time, .is_known = is_known, .found = add_descendant};
        time->can_see_others = proc_is_ours(proc);
    }
    time->descendants.proc = proc;
    if ((is_first || routine) && !time->agent->gatherer.family.open && !may_have_children(time))
        descendants_note_none(&time->descendants);
}

int64_t family_time_tick(struct family_time *time, bool routine)
{
    struct gatherer *const gatherer = &time->agent->gatherer;
    const int64_t now_ns = gatherer->now_ns = monotonic_ns();
    gatherer->family.open &= gatherer->demand.hz[PROFILE_CPU] > 0;
    watch_for_children(time, routine);
    if (gatherer->demand.hz[PROFILE_CPU] == 0)
        return NO_DEADLINE;
    const bool opens = !gatherer->family.open;
    if (opens)
        open_balance(time);
    if (opens || now_ns >= time->due_ns || (routine && now_ns >= time->paid_ns))
        count(time);
    return time->due_ns;
}

void family_time_flush(struct family_time *time, int64_t time_ns)
{
    struct gatherer *const gatherer = &time->agent->gatherer;
    if (!gatherer->family.open || gatherer->demand.hz[PROFILE_CPU] == 0)
        return;
    gatherer->now_ns = time_ns;
    count(time);
    gatherer->now_ns = monotonic_ns();
}

void family_time_close(struct family_time *time)
{
    descendants_close(&time->descendants);
    time->agent->gatherer.family = (struct family_balance){0};
    *time = (struct family_time){.agent = time->agent};
}
