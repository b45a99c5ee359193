/* agent.so's table, and the small things in it that a host's thread does by itself. */
#include "collector/base/clock.h"
#include "collector/base/raw_syscall.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/exports.h"
#include "collector/embedded/lifecycle.h"
#include "collector/embedded/reader.h"
#include "collector/embedded/server.h"

#include <linux/capability.h>
#include <string.h>

enum { CALL_WAIT_NS = 250 * MILLISECOND_NS, CHROOT_WAIT_NS = SECOND_NS };

static void nothing(void)
{
}

static bool call(uint32_t calls, int64_t timeout_ns)
{
    /* Whoever asks for a scan holds the loader's lock, which the collector may yet need. */
    if (calls == CALL_FOREIGN_PROGRAM || (calls == CALL_SCAN && !reader_is_loaded()))
        return true;
    return collector_call(calls, timeout_ns);
}

static void own_thread_signalled(bool by_host)
{
    if (by_host)
        agent.signal_busy = true;
    else
        agent.waking = false;
}

static void open_files(void)
{
    const struct channel *const channel = agent.local.target.channel;
    if (agent.role != ROLE_LEADER || channel->generation != channel->rules.generation)
        collector_call(CALL_OPEN_FILES, CALL_WAIT_NS);
}

/* A member may yet have to lead, and could load nothing from within its new root. The loading is
 * done on the caller's thread, so that it cannot be late. */
static void before_chroot(void)
{
    if (agent.role != ROLE_LEADER && lock_take_within(&agent.lock, CHROOT_WAIT_NS)) {
        struct reason why;
        reader_load(&why);
        server_load(&why);
        lock_release(&agent.lock);
    }
    collector_call(CALL_OPEN_FILES, CHROOT_WAIT_NS);
}

static bool capabilities_differ(void)
{
    if (agent.local.target.own_threads[0] == 0 && !collector_call(CALL_DRAIN, CALL_WAIT_NS))
        return true;
    struct __user_cap_data_struct sets[2][_LINUX_CAPABILITY_U32S_3] = {0};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3,
                                                  i == 0 ? 0 : agent.local.target.own_threads[0]};
        RAW_SYSCALL(SYS_capget, &header, sets[i]);
    }
    return memcmp(sets[0], sets[1], sizeof sets[0]) != 0;
}

EXPORT const struct agent_module pprofd_agent_module = {
    .version = PACKAGE_VERSION,
    .start = lifecycle_start,
    .depart = lifecycle_depart,
    .exec_failed = nothing,
    .call = call,
    .own_thread_signalled = own_thread_signalled,
    .tracer_added = nothing,
    .write_profile = exports_write,
    .before_fork = lifecycle_before_fork,
    .after_fork_in_parent = lifecycle_after_fork_in_parent,
    .after_fork_in_child = lifecycle_after_fork_in_child,
    .start_in_child = lifecycle_start_in_child,
    .open_files = open_files,
    .before_chroot = before_chroot,
    .capabilities_differ = capabilities_differ,
    .step_aside = lifecycle_step_aside,
    .step_back = lifecycle_step_back,
};
