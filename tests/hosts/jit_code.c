/* Runs short-lived mmap'd code that has no unwind info, keeps garbage in its frame pointer and on
 * its stack, and calls back into C. The garbage must come back intact. */
#include "tests/hosts/host.h"

typedef uintptr_t generated_function(void (*callback)(void), uintptr_t garbage);

#if defined __x86_64__
static const unsigned char code[] = {
    0x55,                         /* push %rbp */
    0x48, 0x89, 0xf5,             /* mov  %rsi, %rbp */
    0x56, 0x56,                   /* push %rsi; push %rsi */
    0xb9, 0x00, 0x00, 0x08, 0x00, /* mov  $0x80000, %ecx */
    0xff, 0xc9, 0x75, 0xfc,       /* 1: dec %ecx; jnz 1b */
    0xff, 0xd7,                   /* call *%rdi */
    0x48, 0x89, 0xe8,             /* mov  %rbp, %rax */
    0x5e, 0x5e, 0x5d, 0xc3,       /* pop  %rsi; pop %rsi; pop %rbp; ret */
};
#elif defined __aarch64__
static const uint32_t code[] = {
    0xa9be7bfd,             /* stp x29, x30, [sp, -32]! */
    0xaa0103fd,             /* mov x29, x1 */
    0xa90107e1,             /* stp x1, x1, [sp, 16] */
    0x52a00102,             /* mov w2, 0x80000 */
    0x71000442, 0x54ffffe1, /* 1: subs w2, w2, 1; b.ne 1b */
    0xd63f0000,             /* blr x0 */
    0xaa1d03e0,             /* mov x0, x29 */
    0xa8c27bfd, 0xd65f03c0, /* ldp x29, x30, [sp], 32; ret */
};
#elif defined __arm__
static const uint32_t code[] = {
    0xe92d4882,             /* push {r1, r7, r11, lr} */
    0xe1a07001, 0xe1a0b001, /* mov r7, r1; mov r11, r1 */
    0xe3a02702,             /* mov r2, #0x80000 */
    0xe2522001, 0x1afffffd, /* 1: subs r2, r2, #1; bne 1b */
    0xe12fff30,             /* blx r0 */
    0xe1a0000b,             /* mov r0, r11 */
    0xe8bd8882,             /* pop {r1, r7, r11, pc} */
};
#endif

NOINLINE void jit_code_work(void)
{
    spin(200);
}

static char *map(int protection, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *page = mmap(NULL, 4096, protection, flags, fd, 0);
    CHECK(page != MAP_FAILED, "mmap: %m");
    return page;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    volatile uintptr_t cycle[2] = {(uintptr_t)cycle, (uintptr_t)jit_code_work + 1};
    uintptr_t no_access = (uintptr_t)map(PROT_NONE, -1);
    uintptr_t past_eof = (uintptr_t)map(PROT_READ, memfd_create("empty", 0));
    const uintptr_t garbage[] = {0,
                                 8,
                                 (uintptr_t)-8,
                                 (uintptr_t)0xdeadbeefdeadbeef,
                                 no_access,
                                 no_access - 8,
                                 past_eof,
                                 (uintptr_t)cycle,
                                 (uintptr_t)cycle + 3,
                                 (uintptr_t)cycle + 65536};
    while (running()) {
        char *page = map(PROT_READ | PROT_WRITE, -1);
        memcpy(page, code, sizeof code);
        __builtin___clear_cache(page, page + sizeof code);
        CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0, "mprotect: %m");
        for (int i = 0; i < COUNT(garbage); i++)
            CHECK(((generated_function *)page)(jit_code_work, garbage[i]) == garbage[i],
                  "the frame pointer changed");
        munmap(page, 4096);
    }
    return ok();
}
