/* Prints "got NUMBER VALUE" for each signal that can be caught, and "read LINE" for its input. With
 * the argument "stoppable", SIGTSTP and SIGTTIN stop it. With "leader", it makes a process group.
 * It may have both, as one argument. */
#include "tests/hosts/host.h"

static void report(int number, siginfo_t *info, void *context)
{
    (void)context;
    char line[32];
    const int value = info->si_code == SI_QUEUE ? info->si_value.sival_int : 0;
    (void)!write(STDOUT_FILENO, line,
                 (size_t)snprintf(line, sizeof line, "got %d %d\n", number, value));
}

int main(int count, char **arguments)
{
    const char *const mode = count > 1 ? arguments[1] : "";
    struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (int number = 1; number < SIGRTMIN + 4; number++)
        if (!strstr(mode, "stoppable") || (number != SIGTSTP && number != SIGTTIN))
            sigaction(number, &action, NULL);
    if (strstr(mode, "leader"))
        setpgid(0, 0);
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    for (char line[64]; fgets(line, sizeof line, stdin);)
        dprintf(STDOUT_FILENO, "read %s", line);
    return 0;
}
