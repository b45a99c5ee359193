#include "daemon/privilege/privilege.h"

#include "collector/base/explain.h"
#include "daemon/descriptors.h"
#include "daemon/privilege/bounded.h"
#include "daemon/privilege/broker.h"
#include "daemon/privilege/client.h"
#include "daemon/privilege/powers.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Reserved, and given to no account. As `nobody`, a server's workers could stop or kill us. */
enum { UNPRIVILEGED_ID = 65533, KEPT_FDS_MAX = 8 };

static struct privilege_config the_config;
static pid_t broker_pid;
static int broker_socket = -1;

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
    if (!powers_are_held())
        return 0;
    int error = start_broker(config);
    if (error < 0) {
        privilege_close();
        return explain_errno(why, error, "cannot start the process that keeps root's powers");
    }
    client_open(broker_socket);
    error = powers_give_up(UNPRIVILEGED_ID);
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
