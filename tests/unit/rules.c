/* The rules that the unwinder puts in its cache, against libdw's reading of the same tables, at
 * every address of the system's libraries, and of any that are given as arguments. */
#include "collector/unwind/unwinder_rules.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum { OPERANDS_MAX = 8, PLT_PUSH_BYTES = 16, CONTRADICTED_ROWS_MAX = 4 };

struct library {
    const char *name;
    size_t rows_min;
    size_t irregular_rows_max;
    size_t mended_rows_max; /* on AArch64, the lazy binder's table leaves out what the PLT pushed */
};

struct comparison {
    const char *path;
    uint64_t bias;
    size_t rows;
    size_t irregular_rows;
    size_t mended_rows;
    size_t contradicted_rows; /* some assembly has a table that leaves out its pushes */
    size_t wrong_rows;
};

static const struct rule irregular = {.kind = RULE_IRREGULAR};
static struct modules modules;
static struct counters counters;
static _Atomic uint32_t generation;
static struct unwinder unwinder;

static bool fold(uint8_t operation, int64_t *left, int64_t right)
{
    if (operation == DW_OP_and)
        *left &= right;
    else if (operation == DW_OP_ge)
        *left = *left >= right;
    else if (operation == DW_OP_shl)
        *left <<= right;
    else if (operation == DW_OP_plus)
        *left += right;
    else
        return false;
    return true;
}

/* What linkers write for a PLT: the stack pointer plus an amount that depends on the address. */
static struct rule stub_frame(const Dwarf_Op *operations, size_t count, uint64_t address)
{
    if (count < 2 || operations[0].atom != DW_OP_breg0 + REGISTER_SP ||
        operations[1].atom != DW_OP_breg0 + REGISTER_PC)
        return irregular;
    int64_t operands[OPERANDS_MAX] = {(int64_t)operations[0].number,
                                      (int64_t)(address + operations[1].number)};
    size_t top = 1;
    for (const Dwarf_Op *next = operations + 2; next < operations + count; next++) {
        if (next->atom >= DW_OP_lit0 && next->atom <= DW_OP_lit31 && top + 1 < OPERANDS_MAX)
            operands[++top] = next->atom - DW_OP_lit0;
        else if (top > 0 && fold(next->atom, &operands[top - 1], operands[top]))
            top--;
        else
            return irregular;
    }
    return (struct rule){
        .kind = RULE_FRAME, .base = REGISTER_SP, .frame_offset = (int32_t)operands[top]};
}

static struct rule expected_frame(Dwarf_Frame *row, uint64_t address)
{
    Dwarf_Op *operations;
    size_t count;
    assert_int_equal(dwarf_frame_cfa(row, &operations, &count), 0);
    if (count != 1 || operations[0].atom != DW_OP_bregx)
        return stub_frame(operations, count, address);
    const uint64_t base = operations[0].number;
    if (base != REGISTER_SP && base != REGISTER_FP && base != REGISTER_EXTRA)
        return irregular;
    return (struct rule){
        .kind = RULE_FRAME, .base = (uint8_t)base, .frame_offset = (int32_t)operations[0].number2};
}

/* False if a rule cannot say where the register is. */
static bool expected_place(Dwarf_Frame *row, int number, int32_t *place)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    assert_int_equal(dwarf_frame_register(row, number, storage, &operations, &count), 0);
    if (count == 0) {
        *place = operations ? SAVED_NOWHERE : SAVED_UNCHANGED;
        return true;
    }
    if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa ||
        operations[1].atom != DW_OP_plus_uconst)
        return false;
    *place = (int32_t)operations[1].number;
    return *place == (int64_t)operations[1].number && *place != SAVED_NOWHERE;
}

static struct rule expected_rule(Dwarf_Frame *row, uint64_t address)
{
    struct rule rule = expected_frame(row, address);
    const int return_column = dwarf_frame_info(row, NULL, NULL, NULL);
    if (!expected_place(row, return_column, &rule.return_offset))
        return irregular;
    if (rule.return_offset == SAVED_NOWHERE)
        return (struct rule){.kind = RULE_ROOT};
    int32_t extra_offset;
    if (rule.kind != RULE_FRAME || !expected_place(row, REGISTER_FP, &rule.fp_offset) ||
        !expected_place(row, REGISTER_EXTRA, &extra_offset) ||
        (rule.return_offset == SAVED_UNCHANGED && return_column != REGISTER_EXTRA))
        return irregular;
    rule.extra_offset = (int16_t)(abs(extra_offset) > INT16_MAX ? SAVED_NOWHERE : extra_offset);
    Dwarf_Op storage[3], *operations;
    size_t count;
    assert_int_equal(dwarf_frame_register(row, REGISTER_SP, storage, &operations, &count), 0);
    const bool sp_is_frame = count == 0 || (count == 2 && operations[1].atom == DW_OP_stack_value);
    return sp_is_frame ? rule : irregular;
}

static bool agrees(const struct rule *cached, struct rule expected)
{
    /* libdw leaves rbx out of the registers that a function keeps unless it says otherwise. */
    if (expected.extra_offset == SAVED_NOWHERE && cached->extra_offset == SAVED_UNCHANGED)
        expected.extra_offset = SAVED_UNCHANGED;
    return rule_equal(cached, &expected);
}

static void print_rule(const char *source, const struct rule *rule)
{
    print_message("  %s: kind %d, frame r%d%+d, return %d, fp %d, extra %d\n", source, rule->kind,
                  rule->base, rule->frame_offset, rule->return_offset, rule->fp_offset,
                  rule->extra_offset);
}

/* Asks the unwinder only after a miss, as a signal handler would. */
static const struct rule *cached_rule(uint64_t address)
{
    if (rule_cache_find(unwinder.space.rules.cache, address)->kind == RULE_UNKNOWN) {
        const struct placement *const placement = address_space_find(&unwinder.space, address, 0);
        assert_non_null(placement);
        unwinder_rule(&unwinder, placement, address, true);
    }
    return rule_cache_find(unwinder.space.rules.cache, address);
}

static void compare_row(struct comparison *comparison, Dwarf_Frame *row, uint64_t start,
                        uint64_t limit)
{
    comparison->rows++;
    comparison->irregular_rows += cached_rule(comparison->bias + start)->kind == RULE_IRREGULAR;
    for (uint64_t address = start; address < limit; address++) {
        const struct rule expected = expected_rule(row, address);
        const struct rule *const cached = cached_rule(comparison->bias + address);
        if (agrees(cached, expected))
            continue;
        const uint64_t loaded = comparison->bias + address;
        if (!unwinder_tabled_function(&unwinder, address_space_find(&unwinder.space, loaded, 0),
                                      loaded)) {
            comparison->contradicted_rows++;
        } else if (expected.return_offset >= 0 &&
                   cached->frame_offset == expected.frame_offset + PLT_PUSH_BYTES) {
            comparison->mended_rows++;
        } else if (comparison->wrong_rows++ < 20) {
            print_message("%s+%#" PRIx64 "\n", comparison->path, address);
            print_rule("cache", cached);
            print_rule("libdw", &expected);
        }
        return;
    }
}

static void compare_segment(struct comparison *comparison, Dwarf_CFI *tables,
                            const struct segment *segment)
{
    for (uint64_t address = segment->address; address < segment->address + segment->file_size;) {
        Dwarf_Frame *row;
        Dwarf_Addr limit = address + 1;
        if (dwarf_cfi_addrframe(tables, address, &row) == 0) {
            dwarf_frame_info(row, NULL, &limit, NULL);
            compare_row(comparison, row, address, limit);
            free(row);
        }
        address = limit;
    }
}

static void agrees_with_libdw(void **state)
{
    const struct library *const library = *state;
    void *const handle = dlopen(library->name, RTLD_NOW);
    const struct link_map *map;
    assert_non_null(handle);
    assert_int_equal(dlinfo(handle, RTLD_DI_LINKMAP, &map), 0);
    assert_int_equal(address_space_scan(&unwinder.space, 0), 0);

    CLEANUP(close_fd) const int fd = open(map->l_name, O_RDONLY | O_CLOEXEC);
    struct elf_layout layout;
    assert_int_equal(elf_layout_read((struct elf_source){.fd = fd}, &layout), 0);
    Elf *const file = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    Dwarf_CFI *const tables = dwarf_getcfi_elf(file);
    assert_non_null(tables);
    struct comparison comparison = {.path = map->l_name, .bias = map->l_addr};
    for (uint32_t i = 0; i < layout.segment_count; i++)
        if (layout.segments[i].executable)
            compare_segment(&comparison, tables, &layout.segments[i]);
    dwarf_cfi_end(tables);
    elf_end(file);

    print_message("%s: %zu rows, %zu irregular\n", library->name, comparison.rows,
                  comparison.irregular_rows);
    assert_int_equal(comparison.wrong_rows, 0);
    assert_in_range(comparison.contradicted_rows, 0, CONTRADICTED_ROWS_MAX);
    assert_in_range(comparison.mended_rows, 0, library->mended_rows_max);
    assert_in_range(comparison.rows, library->rows_min, SIZE_MAX);
    assert_in_range(comparison.irregular_rows, 0, library->irregular_rows_max);
}

#ifdef __x86_64__
extern const char trapping_stub[], signal_return[];
__asm__(".pushsection .text\n"
        ".fill 16, 1, 0xcc\n"
        "trapping_stub: nop; ud2\n"
        ".fill 16, 1, 0xcc\n"
        "signal_return: mov $15, %rax; syscall\n"
        ".fill 16, 1, 0xcc\n"
        ".popsection");

/* For a walk that the handler has ended. */
static bool becomes_whole(const char *outermost, enum marker end)
{
    const uint64_t addresses[] = {(uintptr_t)fold, (uintptr_t)outermost};
    const struct raw_stack stack = {.addresses = addresses, .count = 2, .end = end};
    frame_t frames[STACK_FRAMES_MAX + 1];
    return unwinder_finish(&unwinder, &stack, frames) == stack.count &&
           frame_module(frames[stack.count - 1]) >= FRAME_FIRST_MODULE;
}

static void only_a_planted_address_is_made_a_root(void **state)
{
    (void)state;
    assert_true(becomes_whole(trapping_stub - 1, MARKER_UNREADABLE_STACK));
    assert_false(becomes_whole(trapping_stub, MARKER_NO_UNWIND_INFO)); /* a guess led there */
    assert_false(becomes_whole(signal_return, MARKER_UNREADABLE_STACK));
}
#else
static void only_a_planted_address_is_made_a_root(void **state)
{
    (void)state;
    skip();
}
#endif

static int set_up(void **state)
{
    (void)state;
    elf_version(EV_CURRENT);
    unwinder.space =
        (struct address_space){.modules = &modules,
                               .rules.cache = pages_allocate(sizeof(struct rule_cache)),
                               .maps = -1,
                               .is_own = true,
                               .memory = {.tid = getpid()},
                               .proc = open("/proc", O_PATH | O_CLOEXEC),
                               .directory = "self",
                               .root = AT_FDCWD,
                               .pid = getpid()};
    unwinder.reader = table_reader_get();
    unwinder.generation = &generation;
    unwinder.counters = &counters;
    return unwinder.space.rules.cache && unwinder.reader ? 0 : -1;
}

int main(int argc, char **argv)
{
    static struct library libraries[] = {
        {LIBC_SO, 15000, 20, 0},
        {"libstdc++.so.6", 15000, 10, 0},
        {LD_SO, 1000, 10, 20},
    };
    struct CMUnitTest tests[COUNT_OF(libraries) + 1];
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        tests[i] = (struct CMUnitTest){.name = libraries[i].name,
                                       .test_func = agrees_with_libdw,
                                       .initial_state = &libraries[i]};
    tests[COUNT_OF(libraries)] =
        (struct CMUnitTest)cmocka_unit_test(only_a_planted_address_is_made_a_root);
    int failures = cmocka_run_group_tests(tests, set_up, NULL);
    for (int i = 1; i < argc; i++) {
        struct library given = {argv[i], 1, 0, 0};
        const struct CMUnitTest one[] = {cmocka_unit_test_prestate(agrees_with_libdw, &given)};
        failures += cmocka_run_group_tests(one, NULL, NULL);
    }
    return failures;
}
