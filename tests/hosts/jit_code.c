/* Runs short-lived mmap'd x86-64 code that has no unwind info, keeps garbage in
 * rbp and on its stack, and calls back into C. The garbage must come back intact. */
#include "tests/hosts/host.h"

typedef uintptr_t generated_function(void (*callback)(void), uintptr_t garbage);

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
                                 0xdeadbeefdeadbeef,
                                 no_access,
                                 no_access - 8,
                                 past_eof,
                                 (uintptr_t)cycle,
                                 (uintptr_t)cycle + 3,
                                 (uintptr_t)cycle + 65536};
    while (running()) {
        char *page = map(PROT_READ | PROT_WRITE, -1);
        memcpy(page, code, sizeof code);
        CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0, "mprotect: %m");
        for (int i = 0; i < COUNT(garbage); i++)
            CHECK(((generated_function *)page)(jit_code_work, garbage[i]) == garbage[i],
                  "rbp changed");
        munmap(page, 4096);
    }
    return ok();
}
