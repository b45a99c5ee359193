/* agent.so's table, and the process's one agent, which each entry passes on. */
#include "collector/embedded/agent.h"
#include "collector/embedded/lifecycle.h"

static struct agent agent;

static int learn(const struct unwind_tables *tables, uint64_t address, rule_receiver *receive,
                 void *context)
{
    return reader_learn(&agent.reader, tables, address, receive, context);
}

static int step(const struct unwind_tables *tables, struct cursor *cursor, struct stack_view *stack)
{
    return reader_step(&agent.reader, tables, cursor, stack);
}

__attribute__((constructor)) static void initialize(void)
{
    static const struct table_reader table_reader = {learn, step};
    agent_init(&agent, &table_reader);
}

static void nothing(void)
{
}

static int start(const struct settings *settings, const struct agent_host *host,
                 struct thread **self, struct reason *why)
{
    return lifecycle_start(&agent, settings, host, self, why);
}

static bool depart(enum departure departure)
{
    return lifecycle_depart(&agent, departure);
}

static void exec_failed(void)
{
    lifecycle_exec_failed(&agent);
}

static bool call(uint32_t calls, int64_t timeout_ns)
{
    return lifecycle_call(&agent, calls, timeout_ns);
}

static void own_thread_signalled(bool by_host)
{
    lifecycle_own_thread_signalled(&agent, by_host);
}

static bool before_fork(bool confined)
{
    return lifecycle_before_fork(&agent, confined);
}

static void after_fork_in_parent(void)
{
    lifecycle_after_fork_in_parent(&agent);
}

static void after_fork_in_child(struct thread **self)
{
    lifecycle_after_fork_in_child(&agent, self);
}

static int start_in_child(void)
{
    return lifecycle_start_in_child(&agent);
}

static void open_files(void)
{
    lifecycle_open_files(&agent);
}

static void before_chroot(void)
{
    lifecycle_before_chroot(&agent);
}

static bool capabilities_differ(void)
{
    return lifecycle_capabilities_differ(&agent);
}

static bool step_aside(void)
{
    return lifecycle_park(&agent);
}

static int step_back(void)
{
    return lifecycle_unpark(&agent);
}

static int write_profile(int fd, const char *name, unsigned milliseconds)
{
    return exports_write(&agent.exports, fd, name, milliseconds);
}

EXPORT const struct agent_module pprofd_agent_module = {
    .version = PACKAGE_VERSION,
    .start = start,
    .depart = depart,
    .exec_failed = exec_failed,
    .call = call,
    .own_thread_signalled = own_thread_signalled,
    .tracer_added = nothing,
    .write_profile = write_profile,
    .before_fork = before_fork,
    .after_fork_in_parent = after_fork_in_parent,
    .after_fork_in_child = after_fork_in_child,
    .start_in_child = start_in_child,
    .open_files = open_files,
    .before_chroot = before_chroot,
    .capabilities_differ = capabilities_differ,
    .step_aside = step_aside,
    .step_back = step_back,
};
