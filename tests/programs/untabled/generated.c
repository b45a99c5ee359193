/* Runs x86-64 code from anonymous memory that has no frame pointer, as LLVM's JIT makes it. With an
 * argument the code leaves rbp alone, so that following it would skip a caller unnoticed. With
 * "replaced", it also keeps giving way to code with another frame. */
#include "tests/hosts/host.h"

#include <sys/mman.h>

enum { ROUNDS = 1000000, CALLS = 200 };

typedef void generated(long rounds, void (*callback)(void));

NOINLINE static void callback(void)
{
    for (long i = 0; i < ROUNDS; i++)
        __asm__ volatile("");
}

NOINLINE static void enter(generated *code)
{
    code(ROUNDS, callback);
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    unsigned char code[] = {
        0x55, 0x48, 0x83, 0xec, 0x20, /* push %rbp; sub $32, %rsp */
        0x31, 0xed,                   /* xor %ebp, %ebp */
        0x48, 0xff, 0xcf, 0x75, 0xfb, /* 1: dec %rdi; jnz 1b */
        0xff, 0xd6,                   /* call *%rsi */
        0x48, 0x83, 0xc4, 0x20, 0x5d, /* add $32, %rsp; pop %rbp */
        0xc3,                         /* ret */
    };
    if (argc > 1)
        code[5] = code[6] = 0x90;
    void *const memory = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED, "mmap");
    const bool is_replaced = argc > 1 && strcmp(argv[1], "replaced") == 0;
    for (;;) {
        memcpy(memory, code, sizeof code);
        for (int i = 0; i < CALLS; i++)
            enter((generated *)memory);
        if (is_replaced)
            code[4] = code[17] ^= 0x40;
    }
}
