/* The reader of ARM code and of .ARM.exidx, on what could mislead them. It runs on any processor.
 * test_arm_code.py checks them against compilers' output. */
#include "collector/unwind/arm/reader.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { CODE = 0x10000, THUMB = CODE + 1, EXIDX = CODE + 0x100, EXTAB = CODE + 0x200 };

static uint8_t memory[1024];
static struct arm_module module;

static bool read_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    (void)context;
    if (address - CODE > sizeof memory - size)
        return false;
    memcpy(bytes, memory + (address - CODE), size);
    return true;
}

static void load(const void *code, size_t size)
{
    memset(memory, 0, sizeof memory);
    memcpy(memory, code, size);
    module = (struct arm_module){.text = {read_memory, NULL, CODE, CODE + (uint32_t)size,
                                          .instructions_left = ARM_READ_INSTRUCTIONS_MAX},
                                 .exidx = {read_memory, .address = EXIDX}};
}

#define LOAD(type, ...) load((const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}))

static void check_rule(struct rule rule, unsigned base, int32_t frame_offset, int32_t return_offset)
{
    assert_int_equal(rule.kind, RULE_FRAME);
    assert_int_equal(rule.base, base);
    assert_int_equal(rule.frame_offset, frame_offset);
    assert_int_equal(rule.return_offset, return_offset);
}

static struct rule at(uint32_t address)
{
    return arm_read_at_instruction(&module, address);
}

static struct rule after(uint32_t return_address)
{
    return arm_read_at_return(&module, return_address);
}

static void constant_after_a_call_that_never_returns(void **state)
{
    (void)state;
    /* push {r4, lr}; cbz r0, 1f; ldr r0, 2f; pop {r4, pc}; 1: blx r1; nop; 2: as if add sp; pop */
    LOAD(uint16_t, 0xb510, 0xb108, 0x4801, 0xbd10, 0x4788, 0xbf00, 0xb002, 0xbdf0);
    check_rule(after(THUMB + 10), ARM_SP, 8, -4);
    /* With no prologue, nothing shows the frame. */
    LOAD(uint16_t, 0xbf00, 0xb108, 0x4801, 0xbd10, 0x4788, 0xbf00, 0xb002, 0xbdf0);
    assert_int_equal(after(THUMB + 10).kind, RULE_UNKNOWN);
}

static void leaf_after_a_call_that_never_returns(void **state)
{
    (void)state;
    /* push {r4, lr}; blx r1; movs r0, #0; bx lr */
    LOAD(uint16_t, 0xb510, 0x4788, 0x2000, 0x4770);
    check_rule(after(THUMB + 4), ARM_SP, 8, -4);
    check_rule(at(THUMB + 4), ARM_SP, 0, SAVED_UNCHANGED);
    assert_int_equal(after(THUMB + 6).kind, RULE_UNKNOWN);
}

static void conditional_epilogue(void **state)
{
    (void)state;
    /* push {r4, lr}; sub sp, #8; itt eq; addeq sp, #8; popeq {r4, pc}; add sp, #8; pop {r4, pc} */
    LOAD(uint16_t, 0xb510, 0xb082, 0xbf04, 0xb002, 0xbd10, 0xb002, 0xbd10);
    check_rule(at(THUMB + 6), ARM_SP, 16, -4);
    assert_int_equal(at(THUMB + 8).kind, RULE_UNKNOWN);
    check_rule(at(THUMB + 10), ARM_SP, 16, -4);
    check_rule(at(THUMB + 12), ARM_SP, 8, -4);
    LOAD(uint32_t, 0xe92d4010, 0xe24dd008, 0x028dd008, 0x08bd8010, 0xe28dd008, 0xe8bd8010);
    check_rule(at(CODE + 8), ARM_SP, 16, -4);
    assert_int_equal(at(CODE + 12).kind, RULE_UNKNOWN);
    check_rule(at(CODE + 16), ARM_SP, 16, -4);
}

static void switch_through_the_link_register(void **state)
{
    (void)state;
    /* push {r4, lr}; cmp; bhi 1f; adr lr, TABLE; ldr; add lr, r0; bx lr; TABLE; movs; 1: pop */
    LOAD(uint16_t, 0xb510, 0x2800, 0xd809, 0xf20f, 0x0e0c, 0xf85e, 0x0020, 0x4486, 0x4770, 0xbf00,
         5, 0, 0x2001, 0xbd10);
    check_rule(at(THUMB + 16), ARM_SP, 8, -4);
    check_rule(at(THUMB + 24), ARM_SP, 8, -4);
}

static void unreachable_case_is_the_next_function(void **state)
{
    (void)state;
    /* push {r4, lr}; cmp; bhi 1f; tbb; TABLE; blx r1; pop; 1: push {r4-r6, lr}; pop */
    LOAD(uint16_t, 0xb510, 0x2801, 0xd804, 0xe8df, 0xf000, 0x0301, 0x4788, 0xbd10, 0xb570, 0xbd70);
    check_rule(at(THUMB + 2), ARM_SP, 8, -4);
    check_rule(at(THUMB + 16), ARM_SP, 0, SAVED_UNCHANGED);
    check_rule(at(THUMB + 18), ARM_SP, 16, -4);
    /* push {r4, lr}; cbz r0, 1f; pop {r4, pc}; 1: movs r0, #0; push {r4-r6, lr}; blx r1; pop */
    LOAD(uint16_t, 0xb510, 0xb100, 0xbd10, 0x2000, 0xb570, 0x4788, 0xbd70);
    check_rule(at(THUMB + 2), ARM_SP, 8, -4);
    check_rule(at(THUMB + 6), ARM_SP, 0, SAVED_UNCHANGED);
}

static void computed_goto_and_tail_call(void **state)
{
    (void)state;
    /* push {r4, lr}; cbz r0, 1f; bx r1; ldr r4, [r4]; bx r4; 1: pop {r4, pc}
     * push {r3, lr}; pop {r3, pc}
     * ldr r3, [r0]; bx r3 */
    LOAD(uint16_t, 0xb510, 0xb110, 0x4708, 0x6824, 0x4720, 0xbd10, 0xb508, 0xbd08, 0x6803, 0x4718);
    check_rule(at(THUMB + 8), ARM_SP, 8, -4);
    check_rule(at(THUMB + 18), ARM_SP, 0, SAVED_UNCHANGED);
    /* push {r4, lr}; cbz r0, 1f; pop {r4, pc}; 1: blx r1; ldr r3, [r0]; bx r3, which may be either
     */
    LOAD(uint16_t, 0xb510, 0xb100, 0xbd10, 0x4788, 0x6803, 0x4718);
    assert_int_equal(at(THUMB + 8).kind, RULE_UNKNOWN);
}

static void alloca_on_one_path(void **state)
{
    (void)state;
    /* push {r7, lr}; add r7, sp, #0; cbz r0, 1f; sub sp, #16; 1: blx r1; mov sp, r7; pop */
    LOAD(uint16_t, 0xb580, 0xaf00, 0xb100, 0xb084, 0x4788, 0x46bd, 0xbd80);
    check_rule(at(THUMB + 2), ARM_SP, 8, -4);
    check_rule(after(THUMB + 10), ARM_R7, 8, -4);
    assert_int_equal(after(THUMB + 10).fp_offset, -8);
    /* mov ip, sp; push {fp, ip, lr, pc}; sub fp, ip, #4; sub sp, r0; blx r1; sub sp, fp, #12; ldm
     */
    LOAD(uint32_t, 0xe1a0c00d, 0xe92dd800, 0xe24cb004, 0xe04dd000, 0xe12fff31, 0xe24bd00c,
         0xe89da800);
    check_rule(after(CODE + 20), ARM_R11, 4, -8);
    assert_int_equal(after(CODE + 20).extra_offset, -16);
}

static void variadic_function_that_never_returns(void **state)
{
    (void)state;
    /* push {r1-r3}; push {lr}; 1: blx r4; b 1b */
    LOAD(uint16_t, 0xb40e, 0xb500, 0x47a0, 0xe7fd);
    check_rule(after(THUMB + 6), ARM_SP, 16, -16);
}

static void both_sides_of_clone(void **state)
{
    (void)state;
    /* push {r4, r7}; svc; cbz r0, 1f; pop {r4, r7}; bx lr; 1: pop {ip}; blx ip; mov r7, #1; svc */
    LOAD(uint16_t, 0xb490, 0xdf00, 0xb108, 0xbc90, 0x4770, 0xf85d, 0xcb08, 0x47e0, 0xf04f, 0x0701,
         0xdf00);
    check_rule(at(THUMB + 4), ARM_SP, 8, SAVED_UNCHANGED);
    assert_int_equal(at(THUMB + 10).kind, RULE_UNKNOWN);
    assert_int_equal(after(THUMB + 16).kind, RULE_ROOT);
}

static void stubs(void **state)
{
    (void)state;
    /* A PLT's header, which pushes lr, and its first entry. */
    LOAD(uint32_t, 0xe52de004, 0xe59fe004, 0xe08fe00e, 0xe5bef008, 0x1234, 0xe28fc000, 0xe28cca01,
         0xe5bcf008);
    check_rule(at(CODE), ARM_SP, 0, SAVED_UNCHANGED);
    check_rule(at(CODE + 12), ARM_SP, 4, -4);
    check_rule(at(CODE + 28), ARM_SP, 0, SAVED_UNCHANGED);
    /* A veneer from Thumb: bx pc; nop; ldr ip, 1f; add ip, pc, ip; bx ip; 1: */
    LOAD(uint32_t, 0x46c04778, 0xe59fc004, 0xe08fc00c, 0xe12fff1c, 0x1234);
    check_rule(at(THUMB), ARM_SP, 0, SAVED_UNCHANGED);
    check_rule(at(CODE + 12), ARM_SP, 0, SAVED_UNCHANGED);
}

static void returns_from_signal_handlers(void **state)
{
    (void)state;
    /* glibc's, with and without a siginfo; then the kernel's, in ARM and in Thumb. */
    LOAD(uint32_t, 0x07adf04f, 0xbf00df00, 0x0777f04f, 0xbf00df00, 0xe3a07077, 0xef900077,
         0xdf0027ad, 0x47704770);
    const struct rule plain = {.kind = RULE_SIGNAL}, with_info = {128, .kind = RULE_SIGNAL};
    const struct rule found[] = {after(THUMB),     after(THUMB + 8), at(THUMB + 4),
                                 after(CODE + 16), at(THUMB + 26),   at(CODE + 20)};
    for (size_t i = 0; i < COUNT_OF(found); i++)
        assert_true(rule_equal(&found[i], i % 2 ? &plain : &with_info));
    assert_int_equal(at(THUMB + 28).kind, RULE_FRAME);
}

/* The rule of a function at CODE, whose entry is `word`, or else leads to `extab`. */
static struct rule exidx_rule(uint32_t word, const uint32_t extab[3])
{
    const uint32_t entry[] = {(CODE - EXIDX) & INT32_MAX, extab ? EXTAB - (EXIDX + 4) : word};
    struct exidx_entry found;
    LOAD(uint32_t, 0);
    memcpy(memory + (EXIDX - CODE), entry, sizeof entry);
    if (extab)
        memcpy(memory + (EXTAB - CODE), extab, 3 * sizeof *extab);
    module.exidx.size = sizeof entry;
    assert_false(exidx_find(&module.exidx, CODE - 2, &found));
    assert_true(exidx_find(&module.exidx, CODE + 2, &found));
    assert_int_equal(found.start, CODE);
    return found.rule;
}

#define EXTAB_RULE(...) exidx_rule(0, (const uint32_t[3]){__VA_ARGS__})

static void exidx_entries(void **state)
{
    (void)state;
    check_rule(exidx_rule(0x80b0b0b0, NULL), ARM_SP, 0, SAVED_UNCHANGED);
    /* add sp, #12; pop {r4-r11, lr} */
    const struct rule all = exidx_rule(0x8002afb0, NULL);
    check_rule(all, ARM_SP, 48, -4);
    assert_true(all.fp_offset == -24 && all.extra_offset == -8);
    /* sp = r7; sub sp, #8; pop {r4-r7, lr} */
    check_rule(exidx_rule(0x809741ab, NULL), ARM_R7, 12, -4);
    /* add sp, #0x204 + 129 * 4; vpop {d8-d9}; pop {r3}; pop {lr} */
    check_rule(EXTAB_RULE(0x8102b281, 0x01c981b1, 0x088400b0), ARM_SP, 0x204 + 516 + 16 + 8, -4);
    /* A personality routine's address, and then: fldmx {d8}; pop {r4, lr}; pop {r0-r3} */
    check_rule(EXTAB_RULE(0x1234, 0x01b8a8b1, 0x0fb0b0b0), ARM_SP, 12 + 8 + 16, -20);

    /* CANTUNWIND, refusal, a spare opcode, half an opcode, pop {sp}, sp = ip, and personality 3 */
    static const uint32_t unusable[] = {1,          0x808000b0, 0x80b4b0b0, 0x80000084,
                                        0x808200b0, 0x809cb0b0, 0x83b0b0b0};
    for (size_t i = 0; i < COUNT_OF(unusable); i++)
        assert_int_equal(exidx_rule(unusable[i], NULL).kind, RULE_UNKNOWN);
}

static void table_holds_only_at_a_call(void **state)
{
    (void)state;
    exidx_rule(0x8001a8b0, NULL); /* add sp, #8; pop {r4, lr} */
    /* sub sp, #8; 1: blx r4; b 1b, with no prologue in sight */
    memcpy(memory, (const uint16_t[]){0xb082, 0x47a0, 0xe7fd}, 6);
    module.text.limit = CODE + 6;
    check_rule(after(THUMB + 4), ARM_SP, 16, -4);
    check_rule(at(THUMB), ARM_SP, 8, -4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constant_after_a_call_that_never_returns),
        cmocka_unit_test(leaf_after_a_call_that_never_returns),
        cmocka_unit_test(conditional_epilogue),
        cmocka_unit_test(switch_through_the_link_register),
        cmocka_unit_test(unreachable_case_is_the_next_function),
        cmocka_unit_test(computed_goto_and_tail_call),
        cmocka_unit_test(alloca_on_one_path),
        cmocka_unit_test(variadic_function_that_never_returns),
        cmocka_unit_test(both_sides_of_clone),
        cmocka_unit_test(stubs),
        cmocka_unit_test(returns_from_signal_handlers),
        cmocka_unit_test(exidx_entries),
        cmocka_unit_test(table_holds_only_at_a_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
