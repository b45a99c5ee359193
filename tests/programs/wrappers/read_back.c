/* Prints what calls return and what can be read back after them, for every signal. The output must
 * be the same with and without the profiler. */
#include "tests/hosts/host.h"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { UNTOUCHED = 4242 };

#define SHOW(call)                                                                                 \
    do {                                                                                           \
        errno = UNTOUCHED;                                                                         \
        const long result = (long)(call);                                                          \
        const int error = errno;                                                                   \
        printf("%s = %ld, errno %d\n", #call, result == (long)handle ? 99 : result, error);        \
    } while (0)

static void handle(int number)
{
    (void)number;
}

static void show_state(int number)
{
    struct sigaction action = {0};
    sigset_t mask;
    uint64_t bits[2];
    sigaction(number, NULL, &action);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    memcpy(&bits[0], &action.sa_mask, sizeof *bits);
    memcpy(&bits[1], &mask, sizeof *bits);
    printf("signal %d: handled %d, flags %x, restorer %d, its mask %lx, mask %lx\n", number,
           action.sa_handler == handle, action.sa_flags, action.sa_restorer != NULL, bits[0],
           bits[1]);
}

static void try_signal(int number)
{
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    show_state(number);
    SHOW(sigaction(number, &action, NULL));
    show_state(number);
    SHOW(siginterrupt(number, 1));
    show_state(number);
    SHOW(signal(number, SIG_ERR));
    SHOW(signal(number, handle));
    show_state(number);
    SHOW(sigset(number, SIG_HOLD));
    show_state(number);
    SHOW(sigrelse(number));
    show_state(number);
    SHOW(sighold(number));
    show_state(number);
    SHOW(sigset(number, SIG_DFL));
    SHOW(syscall(SYS_rt_sigaction, number, NULL, &action, 3));
}

static void *do_nothing(void *unused)
{
    return unused;
}

int main(void)
{
    for (int number = -1; number <= NSIG; number++)
        try_signal(number);
    stack_t stack = {.ss_sp = malloc(100), .ss_size = 100};
    SHOW(sigaltstack(&stack, NULL));
    SHOW(sigaltstack((const stack_t *)8, NULL));
    SHOW(sigaltstack(NULL, &stack) + stack.ss_flags);
    SHOW(sigprocmask(77, &(sigset_t){0}, NULL));
    SHOW(prctl(PR_SET_NAME, "named"));
    SHOW(pthread_setname_np(pthread_self(), "much too long for the name of a thread"));
    SHOW(join(spawn(do_nothing, NULL)));
    SHOW(dlclose(dlopen("libutil.so.1", RTLD_NOW)));
    SHOW(setuid(getuid()));
    SHOW(chroot("/absent"));
    SHOW(execl("/absent", "absent", NULL));
    SHOW(execlp("absent", "absent", NULL));
    SHOW(execl("/", "directory", NULL));
    SHOW(syscall(SYS_execve, NULL, NULL, NULL));
    SHOW(system("exit 3"));
    SHOW(pclose(popen("exit 4", "r")));
    SHOW(dlerror());
    SHOW(open("/", O_RDONLY));
    show_state(SIGRTMAX);
    return 0;
}
