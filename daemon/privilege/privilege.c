#include "daemon/privilege/privilege.h"

#include "collector/base/explain.h"
#include "daemon/descriptors.h"
#include "daemon/privilege/bounded.h"
#include "daemon/privilege/broker.h"
#include "daemon/privilege/client.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Reserved, and given to no account. As `nobody`, a server's workers could stop or kill us. */
enum { UNPRIVILEGED_ID = 65533, KEPT_FDS_MAX = 8 };

static struct privilege_config the_config;
static pid_t broker_pid;
static int broker_socket = -1;

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

static bool has_powers(void)
{
    struct capabilities own = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    syscall(SYS_capget, &own.header, own.sets);
    return geteuid() == 0 || own.sets[0].permitted != 0 || own.sets[1].permitted != 0;
}

/* Root may lack the capability to change its user, or be the only user of its namespace. */
static bool is_unavailable(void)
{
    return errno == EPERM || errno == EINVAL;
}

static int give_up_powers(void)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    if (geteuid() == 0 &&
        ((setgroups(0, NULL) < 0 && !is_unavailable()) ||
         (setresgid(UNPRIVILEGED_ID, UNPRIVILEGED_ID, UNPRIVILEGED_ID) < 0 && !is_unavailable()) ||
         (setresuid(UNPRIVILEGED_ID, UNPRIVILEGED_ID, UNPRIVILEGED_ID) < 0 && !is_unavailable())))
        return -errno;
    struct capabilities none = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    if (syscall(SYS_capset, &none.header, none.sets) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return -errno;
    return 0;
}

static void become_broker(int socket, const struct privilege_config *config)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "pprofd-broker", 0, 0, 0);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    int kept[1 + KEPT_FDS_MAX] = {socket};
    const size_t count = MINIMUM(config->kept_fd_count, (size_t)KEPT_FDS_MAX);
    memcpy(kept + 1, config->kept_fds, count * sizeof *kept);
    descriptors_release_standard(STDERR_FILENO);
    descriptors_close_others(kept, 1 + count);
    broker_serve(socket, config);
    _exit(EXIT_SUCCESS);
}

static int start_broker(const struct privilege_config *config)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    CLEANUP(close_fd) int ours = ends[0];
    const pid_t pid = fork();
    if (pid == 0)
        become_broker(ends[1], config);
    int error = pid < 0 ? -errno : 0;
    close(ends[1]);
    if (error < 0)
        return error;
    broker_pid = pid;
    broker_socket = take_fd(&ours);
    struct message started = {0};
    error = message_receive(broker_socket, &started);
    return error < 0 ? error : (int)started.header.code;
}

int privilege_drop(const struct privilege_config *config, struct reason *why)
{
    the_config = *config;
    access_redirect(&bounded_calls);
    if (!has_powers())
        return 0;
    int error = start_broker(config);
    if (error < 0) {
        privilege_close();
        return explain_errno(why, error, "cannot start the process that keeps root's powers");
    }
    client_open(broker_socket);
    error = give_up_powers();
    return error < 0 ? explain_errno(why, error, "cannot give up root's powers") : 0;
}

int privilege_run_step(size_t index, struct reason *why)
{
    if (broker_socket < 0)
        return the_config.steps[index](the_config.context, why);
    explain(why, 0, "cannot finish, since pprofd-broker has ended");
    const struct message request = {{OPERATION_STEP, {(int64_t)index}}, .fd = -1};
    return (int)client_call(&request, &(struct message){.bytes = why, .size = sizeof *why});
}

void privilege_close(void)
{
    if (broker_socket < 0)
        return;
    close(take_fd(&broker_socket));
    /* A thread that hangs may keep it from ending. */
    waitpid(broker_pid, NULL, access_has_timed_out() ? WNOHANG : 0);
}
