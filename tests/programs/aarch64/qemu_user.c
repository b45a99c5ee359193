/* Preloaded after the profiler under qemu-user, to make up for three things that QEMU 7.2 does
 * differently from a kernel. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HAS_RESTORER = 0x04000000, FIRST_TIMER_ID = 0x0caf0000, TIMER_IDS = 32 };

typedef void signal_handler(int number, siginfo_t *info, void *context);

static int (*real_sigaction)(int, const struct sigaction *, struct sigaction *);
static signal_handler *realtime_handlers[NSIG];

/* Only under this one name does QEMU show the program's mappings rather than its own. */
static int open_at(int directory, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    const mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (strcmp(path, "thread-self/maps") == 0 || strcmp(path, "self/maps") == 0)
        path = "/proc/self/maps";
    return (int)syscall(SYS_openat, directory, path, flags, mode);
}

/* The profiler binds to the C library's own function, so that is made to jump here. */
__attribute__((constructor)) static void replace_openat(void)
{
    const struct {
        uint32_t load_x16, branch_to_x16;
        void *address;
    } jump = {0x58000050, 0xd61f0200, open_at};
    char *const code = (char *)openat;
    const size_t offset = (uintptr_t)code % (size_t)getpagesize();
    mprotect(code - offset, offset + sizeof jump, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(code, &jump, sizeof jump);
    __builtin___clear_cache(code, code + sizeof jump);
    mprotect(code - offset, offset + sizeof jump, PROT_READ | PROT_EXEC);
}

/* There is no vDSO. This is the kernel's stub, which has no unwind table either. */
void signal_return(void);
__asm__(".pushsection .text; nop; .hidden signal_return; .globl signal_return;"
        "signal_return: mov x8, #139; svc #0; .popsection");

/* A timer's signal carries the real kernel's id, not the one that QEMU gave the program. The
 * profiler ignores every id but the right one. */
static void offer_each_id(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TIMER) {
        realtime_handlers[number](number, info, context);
        return;
    }
    for (int i = 0; i < TIMER_IDS; i++) {
        info->si_timerid = FIRST_TIMER_ID + i;
        realtime_handlers[number](number, info, context);
    }
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (!real_sigaction)
        real_sigaction = dlsym(RTLD_NEXT, "sigaction");
    if (number <= 0 || number >= NSIG)
        return real_sigaction(number, action, old);
    signal_handler *const before = realtime_handlers[number];
    struct sigaction changed = action ? *action : (struct sigaction){0};
    changed.sa_flags |= HAS_RESTORER;
    changed.sa_restorer = signal_return;
    if (number >= SIGRTMIN && changed.sa_flags & SA_SIGINFO) {
        realtime_handlers[number] = changed.sa_sigaction;
        changed.sa_sigaction = offer_each_id;
    }
    const int result = real_sigaction(number, action ? &changed : NULL, old);
    if (result == 0 && old && old->sa_sigaction == offer_each_id)
        old->sa_sigaction = before;
    return result;
}

int __sigaction(int number, const struct sigaction *action, struct sigaction *old) __THROW
    __attribute__((alias("sigaction")));
