/* Links with the library, and starts and stops it on command. */
#include "tests/programs/commands.h"

#include <pprofd.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static long start_default(NO_ARGUMENT)
{
    return pprofd_start(NULL);
}

static long start_with(long port, int hz)
{
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%ld", port);
    const struct pprofd_options options = {.size = sizeof options, .listen = address, .hz = hz};
    return pprofd_start(&options);
}

static long start_on_port(long port)
{
    return start_with(port, 0);
}

static long start_too_fast(long port)
{
    return start_with(port, 1000000);
}

static long stop(NO_ARGUMENT)
{
    return pprofd_stop();
}

NOINLINE static void *linked_work(void *arg)
{
    for (;;) {
        burn(0.01);
        usleep(10000);
    }
    return arg;
}

static long work(NO_ARGUMENT)
{
    pthread_detach(spawn(linked_work, NULL));
    return 0;
}

/* The size of this thread's alternate stack, asked of the kernel and not of a wrapper. */
static long alternate_stack(NO_ARGUMENT)
{
    stack_t stack;
    CHECK(syscall(SYS_sigaltstack, NULL, &stack) == 0, "sigaltstack: %m");
    return (long)stack.ss_size;
}

static void *stop_from_here(void *arg)
{
    CHECK(pprofd_stop() == 0, "pprofd_stop failed");
    return arg;
}

static void *start_from_here(void *port)
{
    stack_t stack;
    CHECK(start_on_port(*(long *)port) == 0, "pprofd_start failed");
    CHECK(syscall(SYS_sigaltstack, NULL, &stack) == 0 && stack.ss_sp, "no alternate stack");
    return stack.ss_sp;
}

/* One thread stops it, this one forks, and a third starts it in the child. Returns whether the last
 * two then have the same alternate stack. */
static long restart_in_child(long port)
{
    join(spawn(stop_from_here, NULL));
    const pid_t child = fork();
    if (child == 0) {
        stack_t own;
        CHECK(syscall(SYS_sigaltstack, NULL, &own) == 0, "sigaltstack: %m");
        _exit(join(spawn(start_from_here, &port)) == own.ss_sp);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status), "the child failed");
    return WEXITSTATUS(status);
}

static long is_setuid(NO_ARGUMENT)
{
    return (long)getauxval(AT_SECURE);
}

static void *do_nothing(void *arg)
{
    return arg;
}

int main(void)
{
    static const struct command commands[] = {
        {"start", start_default},
        {"start_on_port", start_on_port},
        {"start_too_fast", start_too_fast},
        {"stop", stop},
        {"work", work},
        {"alternate_stack", alternate_stack},
        {"restart_in_child", restart_in_child},
        {"is_setuid", is_setuid},
    };
    /* The C library installs a handler of its own along with the first thread. */
    join(spawn(do_nothing, NULL));
    return obey(commands, COUNT(commands));
}
