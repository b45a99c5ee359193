/* Runs x86-64 functions whose unwind tables lie: the frame is far away, at a wild register, behind
 * a null pointer, in an endless expression, or its own caller. None may cause a fault or a hang. */
#include "tests/hosts/host.h"

/* Spins with `garbage` in rbp and rbx, and then calls back. */
#define LIAR(name, table)                                                                          \
    void name(void (*callback)(void), uintptr_t garbage);                                          \
    __asm__(".pushsection .text; .type " #name ", @function; " #name ": .cfi_startproc;"           \
            "push %rbp; push %rbx; push %rsi; mov %rsi, %rbp; mov %rsi, %rbx;" table ";"           \
            "mov $0x80000, %ecx; 1: dec %ecx; jnz 1b; call *%rdi;"                                 \
            "pop %rsi; pop %rbx; pop %rbp; ret; .cfi_endproc;"                                     \
            ".size " #name ", . - " #name "; .popsection")

LIAR(far_frame, ".cfi_def_cfa_offset 0x7ffffff0");
LIAR(near_frame, ".cfi_def_cfa_offset 8");
LIAR(own_caller, ".cfi_def_cfa_offset 0; .cfi_same_value %rip");
LIAR(wild_frame_pointer, ".cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16");
LIAR(wild_register, ".cfi_def_cfa %rbx, 16");
LIAR(far_return_address, ".cfi_def_cfa_offset 32; .cfi_offset %rip, -0x10000000");
LIAR(null_expression, ".cfi_escape 0x0f, 2, 0x30, 0x06");           /* lit0, deref */
LIAR(endless_expression, ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff");  /* skip -3 */
LIAR(dividing_expression, ".cfi_escape 0x0f, 3, 0x31, 0x30, 0x1b"); /* lit1, lit0, div */
LIAR(false_signal_frame, ".cfi_signal_frame; .cfi_def_cfa_offset 32");

NOINLINE void wrong_tables_work(void)
{
    spin(200);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    void (*const liars[])(void (*)(void), uintptr_t) = {
        far_frame,           near_frame,         own_caller,      wild_frame_pointer,
        wild_register,       far_return_address, null_expression, endless_expression,
        dividing_expression, false_signal_frame};
    volatile uintptr_t cycle[2] = {(uintptr_t)cycle, (uintptr_t)wild_frame_pointer + 16};
    uintptr_t no_access = (uintptr_t)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const uintptr_t garbage[] = {0, (uintptr_t)-16, no_access, (uintptr_t)cycle};
    while (running())
        for (int i = 0; i < COUNT(liars) * COUNT(garbage); i++)
            liars[i % COUNT(liars)](wrong_tables_work, garbage[i / COUNT(liars)]);
    return ok();
}
