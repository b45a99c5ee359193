#include "collector/embedded/ledger.h"

#include "collector/base/buffer.h"
#include "collector/base/clock.h"

#include <errno.h>
#include <sys/sysinfo.h>

enum {
    ACCOUNTS_MAX = 4096,
    /* A leader that was stopped finds the time of its absence in the pool. It has this long to read
     * what members sent meanwhile, before the next filling cuts the pool back. */
    FILL_INTERVAL_NS = SECOND_NS,
};

struct ledger_account {
    pid_t pid; /* 0 once the process has been reaped, since the id may come to be another's */
    clockid_t clock;
    uint32_t connections;
    int64_t read_ns; /* when the allowance last took a reading of the clock; 0 before the first */
    struct allowance allowance;
};

int ledger_open(struct ledger *ledger)
{
    *ledger = (struct ledger){.accounts = pages_allocate(ACCOUNTS_MAX * sizeof *ledger->accounts),
                              .cpu_count = get_nprocs_conf()};
    allowance_pool_fill(&ledger->pool, ledger->cpu_count, monotonic_ns());
    return ledger->accounts ? 0 : -ENOMEM;
}

void ledger_close(struct ledger *ledger)
{
    pages_free(ledger->accounts, ACCOUNTS_MAX * sizeof *ledger->accounts);
    *ledger = (struct ledger){0};
}

/* -1 if the process has been reaped. A clock that has gone back is that of a new process. */
static int64_t read_clock(const void *process)
{
    const struct ledger_account *const account = process;
    const int64_t cpu_ns = account->pid != 0 ? clock_ns(account->clock) : -1;
    return cpu_ns >= account->allowance.kernel_ns ? cpu_ns : -1;
}

static void notice_end(struct ledger_account *account)
{
    if (read_clock(account) < 0)
        account->pid = 0;
}

static bool is_vacant(const struct ledger_account *account)
{
    return account->pid == 0 && account->connections == 0;
}

static void forget_ended(struct ledger *ledger)
{
    for (uint32_t i = 0; i < ledger->limit; i++)
        if (ledger->accounts[i].connections == 0)
            notice_end(&ledger->accounts[i]);
    while (ledger->limit > 0 && is_vacant(&ledger->accounts[ledger->limit - 1]))
        ledger->limit--;
}

static void fill_pool(struct ledger *ledger, int64_t now_ns)
{
    if (now_ns - ledger->pool.filled_ns >= FILL_INTERVAL_NS)
        allowance_pool_fill(&ledger->pool, ledger->cpu_count, now_ns);
}

void ledger_maintain(struct ledger *ledger, int64_t now_ns)
{
    fill_pool(ledger, now_ns);
    forget_ended(ledger);
}

struct ledger_account *ledger_acquire(struct ledger *ledger, pid_t pid)
{
    const clockid_t clock = process_cpu_clock(pid, CLOCK_EXACT);
    if (pid <= 0 || clock_ns(clock) < 0)
        return NULL;
    if (ledger->limit == ACCOUNTS_MAX)
        forget_ended(ledger);
    uint32_t vacant = ledger->limit;
    for (uint32_t i = 0; i < ledger->limit; i++) {
        struct ledger_account *const account = &ledger->accounts[i];
        if (account->pid == pid)
            notice_end(account);
        if (account->pid == pid) {
            account->connections++;
            return account;
        }
        if (is_vacant(account))
            vacant = MINIMUM(vacant, i);
    }
    if (vacant == ACCOUNTS_MAX)
        return NULL;
    ledger->limit = MAXIMUM(ledger->limit, vacant + 1);
    ledger->accounts[vacant] =
        (struct ledger_account){.pid = pid, .clock = clock, .connections = 1};
    return &ledger->accounts[vacant];
}

void ledger_release(struct ledger_account *account)
{
    if (account)
        account->connections--;
}

static int64_t grant(struct ledger *ledger, struct ledger_account *account, struct cpu_claim claim)
{
    const int64_t now_ns = monotonic_ns(), before_ns = account->allowance.kernel_ns;
    fill_pool(ledger, now_ns);
    /* Only the member itself tells us how many threads it has, so all get the longest lead. */
    claim.threads = UINT32_MAX;
    claim.unread_ns_max = account->read_ns ? (now_ns - account->read_ns) * ledger->cpu_count : 0;
    claim.read_clock = read_clock;
    claim.process = account;
    const int64_t granted_ns = allowance_grant(&account->allowance, &ledger->pool, &claim);
    if (account->allowance.kernel_ns > before_ns)
        account->read_ns = now_ns;
    if (account->allowance.granted_ns[ALLOWANCE_SLOW] > account->allowance.kernel_ns)
        notice_end(account);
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
}
