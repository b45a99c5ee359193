#include "collector/embedded/ledger_account.h"

#include "collector/base/proc.h"

#include <errno.h>
#include <sys/sysinfo.h>

enum { ACCOUNTS_MAX = BY_WORD_SIZE(4096, 512), ANCESTORS_MAX = 64, OWN_LEAD_NS_MAX = SECOND_NS };

/* -1 if the process has been reaped. A clock that has gone back is that of a new process. */
static int64_t read_clock(const void *process)
{
    const struct ledger_account *const account = process;
    const int64_t cpu_ns = account->pid != 0 ? clock_ns(account->clock) : -1;
    return cpu_ns >= account->allowance.kernel_ns ? cpu_ns : -1;
}

static bool is_vacant(const struct ledger_account *account)
{
    return account->pid == 0 && account->connections == 0;
}

/* Once a process has been reaped, its time is in its parent's total. */
static void pass_on(struct ledger *ledger, struct ledger_account *account)
{
    if (account->pid != 0)
        return;
    ledger->balance->accounted_ns += ledger_accounted_ns(account) - account->passed_on_ns;
    account->passed_on_ns = ledger_accounted_ns(account);
}

void ledger_read_clock(struct ledger *ledger, struct ledger_account *account)
{
    if (!account || account->pid == 0)
        return;
    const int64_t cpu_ns = read_clock(account);
    if (cpu_ns >= 0) {
        account->allowance.kernel_ns = cpu_ns;
        account->read_ns = monotonic_ns();
        return;
    }
    account->pid = 0;
    pass_on(ledger, account);
    allowance_note_reaped(&account->allowance, &ledger->pool);
    if (is_vacant(account))
        allowance_close(&account->allowance, &ledger->pool);
}

bool ledger_read_stat(struct ledger *ledger, pid_t pid)
{
    return proc_read(ledger->proc, &ledger->text, "%d/stat", pid) == 0;
}

int64_t ledger_children_ns(const struct ledger *ledger)
{
    return proc_ticks_ns(proc_stat_field(ledger->text.data, STAT_CHILDREN_USER_TIME) +
                         proc_stat_field(ledger->text.data, STAT_CHILDREN_SYSTEM_TIME));
}

static int64_t read_children_ns(struct ledger *ledger, pid_t pid)
{
    return pid != 0 && ledger_read_stat(ledger, pid) ? ledger_children_ns(ledger) : 0;
}

static void recount(void *context)
{
    struct ledger *const ledger = context;
    for (uint32_t i = 0; i < ledger->limit; i++) {
        struct ledger_account *const account = &ledger->accounts[i];
        const int64_t children_ns = read_children_ns(ledger, account->pid);
        if (children_ns > account->allowance.children_ns && read_clock(account) >= 0)
            allowance_note_children(&account->allowance, &ledger->pool, children_ns);
    }
    for (uint32_t i = 0; i < ledger->limit; i++)
        ledger_read_clock(ledger, &ledger->accounts[i]);
}

static void forget_ended(struct ledger *ledger)
{
    for (uint32_t i = 0; i < ledger->limit; i++)
        if (ledger->accounts[i].connections == 0)
            ledger_read_clock(ledger, &ledger->accounts[i]);
    while (ledger->limit > 0 && is_vacant(&ledger->accounts[ledger->limit - 1]))
        ledger->limit--;
}

static struct ledger_account *find(struct ledger *ledger, pid_t pid)
{
    for (uint32_t i = 0; i < ledger->limit; i++) {
        struct ledger_account *const account = &ledger->accounts[i];
        if (account->pid == pid)
            ledger_read_clock(ledger, account);
        if (account->pid == pid)
            return account;
    }
    return NULL;
}

struct ledger_account *ledger_add(struct ledger *ledger, pid_t pid)
{
    const clockid_t clock = process_cpu_clock(pid, CLOCK_EXACT);
    if (clock_ns(clock) < 0)
        return NULL;
    if (ledger->limit == ACCOUNTS_MAX)
        forget_ended(ledger);
    uint32_t vacant = 0;
    while (vacant < ledger->limit && !is_vacant(&ledger->accounts[vacant]))
        vacant++;
    if (vacant == ACCOUNTS_MAX)
        return NULL;
    ledger->limit = MAXIMUM(ledger->limit, vacant + 1);
    ledger->accounts[vacant] = (struct ledger_account){.pid = pid, .clock = clock};
    return &ledger->accounts[vacant];
}

/* Processes without the library may stand between two that have it, and reap members. */
static void add_ancestors(struct ledger *ledger, pid_t pid)
{
    pid_t unknown[ANCESTORS_MAX];
    for (size_t count = 0; count < ANCESTORS_MAX && ledger_read_stat(ledger, pid); count++) {
        pid = unknown[count] = (pid_t)proc_stat_field(ledger->text.data, STAT_PARENT);
        if (pid == 0)
            return;
        if (!find(ledger, pid))
            continue;
        while (count > 0)
            ledger_add(ledger, unknown[--count]);
        return;
    }
}

int ledger_open(struct ledger *ledger, int proc, struct family_balance *balance)
{
    *ledger = (struct ledger){.accounts = pages_allocate(ACCOUNTS_MAX * sizeof *ledger->accounts),
                              .proc = proc,
                              .balance = balance,
                              .cpu_count = get_nprocs_conf()};
    if (!ledger->accounts)
        return -ENOMEM;
    allowance_pool_open(&ledger->pool, ledger->cpu_count, recount, ledger);
    struct ledger_account *const own = ledger_add(ledger, getpid());
    if (own)
        own->allowance.children_ns = read_children_ns(ledger, own->pid);
    return 0;
}

void ledger_close(struct ledger *ledger)
{
    pages_free(ledger->accounts, ACCOUNTS_MAX * sizeof *ledger->accounts);
    buffer_free(&ledger->text);
    *ledger = (struct ledger){0};
}

void ledger_maintain(struct ledger *ledger)
{
    forget_ended(ledger);
    allowance_pool_maintain(&ledger->pool);
}

struct ledger_account *ledger_acquire(struct ledger *ledger, pid_t pid)
{
    struct ledger_account *account = pid > 0 ? find(ledger, pid) : NULL;
    const bool is_new = !account && pid > 0;
    if (is_new)
        account = ledger_add(ledger, pid);
    if (!account)
        return NULL;
    account->connections++;
    if (is_new)
        add_ancestors(ledger, pid);
    return account;
}

void ledger_release(struct ledger *ledger, struct ledger_account *account)
{
    if (!account)
        return;
    account->connections--;
    account->silent_ns = monotonic_ns();
    if (is_vacant(account))
        allowance_close(&account->allowance, &ledger->pool);
}

static int64_t grant(struct ledger *ledger, struct ledger_account *account, struct cpu_claim claim)
{
    const int64_t now_ns = monotonic_ns(), before_ns = account->allowance.kernel_ns;
    /* Only the member itself tells us how many threads it has, so all get the longest lead. */
    claim.threads = UINT32_MAX;
    claim.unread_ns_max = account->read_ns ? (now_ns - account->read_ns) * ledger->cpu_count : 0;
    claim.read_clock = read_clock;
    claim.process = account;
    const int64_t granted_ns = allowance_grant(&account->allowance, &ledger->pool, &claim);
    if (account->allowance.kernel_ns > before_ns)
        account->read_ns = now_ns;
    if (account->allowance.granted_ns[ALLOWANCE_SLOW] > account->allowance.kernel_ns)
        ledger_read_clock(ledger, account);
    return granted_ns;
}

void ledger_limit(struct ledger *ledger, struct ledger_account *account, struct sample *sample,
                  int64_t period_ns)
{
    struct ledger_account clockless = {0};
    if (!account)
        account = &clockless;
    struct cpu_claim claim = {
        .stream = sample->stream, .claimed_ns = sample->values[0], .period_ns = period_ns};
    sample->values[0] = grant(ledger, account, claim);
    /* Fast requests get this sample too, unless they have had its time already. */
    claim.stream = CPU_STREAM_FAST;
    claim.claimed_ns = sample->values[0];
    if (sample->stream == CPU_STREAM_ALL && grant(ledger, account, claim) < sample->values[0])
        sample->stream = CPU_STREAM_SLOW;
    pass_on(ledger, account);
}

void ledger_take_report(struct ledger *ledger, struct ledger_account *account, uint64_t covered_ns,
                        uint64_t own_ns)
{
    if (!account) {
        ledger->balance->accounted_ns += (int64_t)MINIMUM(own_ns, (uint64_t)OWN_LEAD_NS_MAX);
        return;
    }
    const int64_t room_ns = account->allowance.kernel_ns + OWN_LEAD_NS_MAX - account->excused_ns;
    account->covered_ns = (int64_t)MINIMUM(covered_ns, (uint64_t)INT64_MAX);
    account->excused_ns += (int64_t)MINIMUM(own_ns, (uint64_t)MAXIMUM(room_ns, 0));
    pass_on(ledger, account);
}

bool ledger_is_reaped(struct ledger *ledger, struct ledger_account *account)
{
    ledger_read_clock(ledger, account);
    return !account || account->pid == 0;
}
