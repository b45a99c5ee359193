/* Runs in signal handlers. A system call keeps its arguments but not its number, so the call is
 * known by the arguments' shape, and by its descriptor being a ring. */
#include "collector/capture/preload/io_uring.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/fd_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/prctl.h>

enum { RING_ENTRIES_MAX = 1 << 16, RING_FLAGS_LIMIT = 1 << 8 };

const bool io_uring_can_resume = true;

/* Entered in place of the return from the interrupted call: rcx holds where that was, rax what it
 * submitted, and r11 the bit of our signal. Unless the call has a mask, the signal stays blocked
 * for the second wait, so that a relative timeout starts again only once.
 *
 * After a submission, nothing tells a wait that was cut short from one that was over. So it then
 * waits for one completion, which takes no time if there is one. */
void io_uring_wait_again(void) __attribute__((visibility("hidden")));
#define TEXT(number) #number
#define NUMBER(macro) "$" TEXT(macro)
#define PUSH(name) "push %" #name "\n .cfi_adjust_cfa_offset 8\n"
#define POP(name) "pop %" #name "\n .cfi_adjust_cfa_offset -8\n"
// clang-format off
__asm__(".pushsection .text\n"
        ".globl io_uring_wait_again\n"
        ".type io_uring_wait_again, @function\n"
        "io_uring_wait_again:\n"
        ".cfi_startproc\n .cfi_def_cfa %rsp, 0\n .cfi_register %rip, %rcx\n"
        "lea -128(%rsp), %rsp\n .cfi_adjust_cfa_offset 128\n" /* past the red zone */
        PUSH(rcx) ".cfi_rel_offset %rip, 0\n"
        PUSH(rdi) PUSH(rsi) PUSH(rdx) PUSH(r10) PUSH(r11) PUSH(rax)
        "test %rax, %rax\n"
        "jz 1f\n"
        "xor %esi, %esi\n"
        "mov $1, %edx\n"
        "1: mov " NUMBER(SYS_io_uring_enter) ", %eax\n"
        "syscall\n"
        "cmpq $0, (%rsp)\n"
        "jne 2f\n"
        "mov %rax, (%rsp)\n"
        "2: mov " NUMBER(SIG_UNBLOCK) ", %edi\n"
        "lea 8(%rsp), %rsi\n"
        "xor %edx, %edx\n"
        "mov $8, %r10d\n"
        "mov " NUMBER(SYS_rt_sigprocmask) ", %eax\n"
        "syscall\n"
        POP(rax) POP(r11) POP(r10) POP(rdx) POP(rsi) POP(rdi)
        POP(rcx) ".cfi_register %rip, %rcx\n"
        "lea 128(%rsp), %rsp\n .cfi_adjust_cfa_offset -128\n"
        "jmp *%rcx\n"
        ".cfi_endproc\n"
        ".size io_uring_wait_again, . - io_uring_wait_again\n"
        ".popsection\n");
// clang-format on

bool io_uring_looks_interrupted(const ucontext_t *context)
{
    const greg_t *const registers = context->uc_mcontext.gregs;
    /* The instruction leaves its own end in rcx. */
    if (LIKELY(registers[REG_RCX] != registers[REG_RIP]))
        return false;
    const uint32_t submitting = (uint32_t)registers[REG_RSI], wanted = (uint32_t)registers[REG_RDX];
    const uint32_t flags = (uint32_t)registers[REG_R10];
    return registers[REG_RAX] == (submitting > 0 ? (greg_t)submitting : -EINTR) &&
           submitting <= RING_ENTRIES_MAX && wanted > 0 && flags & RING_GETEVENTS &&
           flags < RING_FLAGS_LIMIT &&
           (flags & RING_EXT_ARG || registers[REG_R8] == 0 ||
            registers[REG_R9] == sizeof(uint64_t));
}

static bool is_ring(uint32_t fd, uint32_t flags)
{
    /* A registered ring has no descriptor. Only a call that does nothing can show it, and if this
     * was some other system call, a filter might kill for that. */
    if (flags & RING_REGISTERED)
        return RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) == 0 &&
               RAW_SYSCALL(SYS_io_uring_enter, fd, 0, 0, RING_REGISTERED) == 0;
    static const char wanted[] = "anon_inode:[io_uring]";
    char path[FD_PATH_MAX], target[sizeof wanted] = "";
    fd_path(fd, path);
    RAW_SYSCALL(SYS_readlinkat, AT_FDCWD, path, target, sizeof target);
    for (size_t i = 0; i < sizeof wanted; i++)
        if (target[i] != wanted[i])
            return false;
    return true;
}

/* Blocking more signals is harmless in the handler, and shows whether the address can be read. */
static bool read_word(uint64_t address, uint64_t *word)
{
    if (address == 0 || RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, address, NULL, sizeof *word) < 0)
        return false;
    *word = *(const uint64_t *)address;
    return true;
}

/* Leaves `mask` as it is if the call has none. False if that cannot be told. */
static bool read_wait_mask(const greg_t *registers, uint64_t *mask)
{
    const greg_t flags = registers[REG_R10];
    uint64_t address = (uint64_t)registers[REG_R8];
    if (flags & RING_EXT_ARG &&
        (flags & RING_EXT_ARG_REGISTERED ||
         !read_word(address + offsetof(struct ring_wait_options, mask), &address)))
        return false;
    return address == 0 || read_word(address, mask);
}

void io_uring_resume(ucontext_t *context, int number)
{
    greg_t *const registers = context->uc_mcontext.gregs;
    uint64_t *const mask = (uint64_t *)&context->uc_sigmask;
    const uint64_t ours = UINT64_C(1) << (number - 1);
    uint64_t wait_mask = *mask, pending = 0;
    if (!is_ring((uint32_t)registers[REG_RDI], (uint32_t)registers[REG_R10]) ||
        !read_wait_mask(registers, &wait_mask) ||
        RAW_SYSCALL(SYS_rt_sigpending, &pending, sizeof pending) < 0)
        return;
    /* A caller that unblocks a signal for the wait alone relies on seeing that signal's EINTR, and
     * a handler of its own that has just returned would leave these same registers. */
    if ((*mask | pending) & ~wait_mask & ~ours)
        return;
    *mask |= ours;
    registers[REG_R11] = (greg_t)ours;
    registers[REG_RAX] = MAXIMUM(registers[REG_RAX], 0);
    registers[REG_RIP] = (greg_t)io_uring_wait_again;
}
