/* Runs functions whose unwind tables lie: the frame is far away, at a wild register, behind a null
 * pointer, in an endless expression, or its own caller. None may cause a fault or a hang. */
#include "tests/hosts/host.h"

/* BODY spins with its second argument in the frame pointer and in another saved register, and then
 * calls its first. */
// clang-format off
#define DWARF_LIARS(X)                                                                             \
    X(far_frame, ".cfi_def_cfa_offset 0x7ffffff0")                                                 \
    X(near_frame, ".cfi_def_cfa_offset 8")                                                         \
    X(own_caller, ".cfi_def_cfa_offset 0; .cfi_same_value " RETURN)                                \
    X(wild_frame_pointer, ".cfi_def_cfa " FRAME ", 16; .cfi_offset " FRAME ", -16;"                \
                          ".cfi_offset " RETURN ", -8")                                            \
    X(wild_register, ".cfi_def_cfa " SAVED ", 16; .cfi_offset " RETURN ", -8")                     \
    X(far_return_address, ".cfi_def_cfa_offset 32; .cfi_offset " RETURN ", -0x10000000")           \
    X(null_expression, ".cfi_escape 0x0f, 2, 0x30, 0x06")           /* lit0, deref */              \
    X(endless_expression, ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff")  /* skip -3 */                  \
    X(dividing_expression, ".cfi_escape 0x0f, 3, 0x31, 0x30, 0x1b") /* lit1, lit0, div */          \
    X(false_signal_frame, ".cfi_signal_frame; .cfi_def_cfa_offset 32")

#if defined __x86_64__
#define LIARS DWARF_LIARS
#define FRAME "%rbp"
#define SAVED "%rbx"
#define RETURN "%rip"
#define BODY(table)                                                                                \
    ".cfi_startproc; push %rbp; push %rbx; push %rsi; mov %rsi, %rbp; mov %rsi, %rbx;" table ";"   \
    "mov $0x80000, %ecx; 1: dec %ecx; jnz 1b; call *%rdi;"                                         \
    "pop %rsi; pop %rbx; pop %rbp; ret; .cfi_endproc"
#elif defined __aarch64__
#define LIARS DWARF_LIARS
#define FRAME "x29"
#define SAVED "x19"
#define RETURN "x30"
#define BODY(table)                                                                                \
    ".cfi_startproc; stp x29, x30, [sp, -32]!; stp x19, x1, [sp, 16]; mov x29, x1; mov x19, x1;"   \
    table "; mov w2, 0x80000; 1: subs w2, w2, 1; b.ne 1b; blr x0;"                                 \
    "ldr x19, [sp, 16]; ldp x29, x30, [sp], 32; ret; .cfi_endproc"
#elif defined __arm__
#define LIARS(X)                                                                                   \
    X(far_frame, ".save {lr}; .pad #0x7ffffff0")                                                   \
    X(near_frame, ".save {lr}")                                                                    \
    X(own_caller, "")                                                                              \
    X(wild_frame_pointer, ".save {r7, lr}; .setfp r7, sp")                                         \
    X(wild_register, ".save {r4, lr}; .movsp r4")                                                  \
    X(frame_below_the_stack, ".save {lr}; .unwind_raw 0, 0x7f, 0x7f, 0x7f") /* sp -= 768 */        \
    X(popped_stack_pointer, ".save {lr}; .unwind_raw 0, 0x82, 0x00")        /* pop {sp} */         \
    X(endless_number, ".unwind_raw 0, 0xb2, 0xff, 0xff, 0xff, 0xff, 0xff")  /* sp += ... */        \
    X(spare_instruction, ".unwind_raw 0, 0xb1, 0xff")                                              \
    X(false_signal_frame, ".save {r0-r15}; .pad #160")
#define BODY(table)                                                                                \
    ".fnstart; push {r4, r7, r11, lr}; mov r4, r1; mov r7, r1; mov r11, r1;" table ";"             \
    "mov r2, #0x80000; 1: subs r2, r2, #1; bne 1b; blx r0; pop {r4, r7, r11, pc}; .fnend"
#endif
// clang-format on

#define DEFINE(name, table)                                                                        \
    void name(void (*callback)(void), uintptr_t garbage);                                          \
    __asm__(".pushsection .text; .balign 4; .type " #name ", %function; " #name                    \
            ":" BODY(table) "; .size " #name ", . - " #name "; .popsection");
#define LIST(name, table) name,

LIARS(DEFINE)

NOINLINE void wrong_tables_work(void)
{
    spin(200);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    void (*const liars[])(void (*)(void), uintptr_t) = {LIARS(LIST)};
    volatile uintptr_t cycle[2] = {(uintptr_t)cycle, (uintptr_t)wild_frame_pointer + 16};
    uintptr_t no_access = (uintptr_t)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const uintptr_t garbage[] = {0, (uintptr_t)-16, no_access, (uintptr_t)cycle};
    while (running())
        for (int i = 0; i < COUNT(liars) * COUNT(garbage); i++)
            liars[i % COUNT(liars)](wrong_tables_work, garbage[i / COUNT(liars)]);
    return ok();
}
