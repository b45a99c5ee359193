/* Leaves a fast timer's handler by siglongjmp, abandoning whatever it interrupted, while its own
 * mask blocks everything. It must keep running, and get back the mask that it saved. */
#include "tests/hosts/host.h"

#include <setjmp.h>
#include <sys/time.h>

static sigjmp_buf again;

static void on_alarm(int number)
{
    spin(100);
    siglongjmp(again, number);
}

NOINLINE void longjmp_handler_work(void)
{
    for (;;)
        spin(1000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    struct sigaction action = {.sa_handler = on_alarm};
    sigfillset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    sigset_t mask;
    sigemptyset(&mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigsetjmp(again, true);
    sigprocmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number <= SIGRTMAX; number++)
        CHECK(sigismember(&mask, number) != 1, "signal %d stayed blocked", number);
    if (!running())
        return ok();
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 700}}, NULL);
    longjmp_handler_work();
}
