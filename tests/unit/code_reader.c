/* The instruction decoder against objdump, and what is read from code against the compiler's own
 * unwind tables, over the C library and any files that are given as arguments. */
#include "collector/unwind/code_reader.h"

#include "collector/unwind/elf_layout.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { READ_EVERY = 97, REPORTS_MAX = 20, GENERAL_REGISTERS = 16 };

struct comparison {
    int fd;
    struct elf_layout layout;
    Dwarf_CFI *tables;
    size_t instructions, misdecoded;
    size_t tabled;
    size_t read[DOUBT_RETURN + 1], misread[DOUBT_RETURN + 1];
};

static bool read_file(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct comparison *const comparison = context;
    memset(bytes, 0, size);
    for (uint32_t i = 0; i < comparison->layout.segment_count; i++) {
        const struct segment *const segment = &comparison->layout.segments[i];
        if (segment->executable && address + size > segment->address &&
            address < segment->address + segment->file_size)
            return pread(comparison->fd, bytes, size,
                         (off_t)(address - segment->address + segment->offset)) > 0;
    }
    return false;
}

/* The DWARF number of the register that is all of `text`, or -1. */
static int register_named(const char *text)
{
    static const char *const names[GENERAL_REGISTERS] = {
        " rax eax ax al ah ",   " rdx edx dx dl dh ",   " rcx ecx cx cl ch ",
        " rbx ebx bx bl bh ",   " rsi esi si sil ",     " rdi edi di dil ",
        " rbp ebp bp bpl ",     " rsp esp sp spl ",     " r8 r8d r8w r8b ",
        " r9 r9d r9w r9b ",     " r10 r10d r10w r10b ", " r11 r11d r11w r11b ",
        " r12 r12d r12w r12b ", " r13 r13d r13w r13b ", " r14 r14d r14w r14b ",
        " r15 r15d r15w r15b "};
    char word[16];
    (void)snprintf(word, sizeof word, " %s ", text + 1);
    for (int i = 0; text[0] == '%' && i < GENERAL_REGISTERS; i++)
        if (strstr(names[i], word))
            return i;
    return -1;
}

static bool mentions(const char *text, const char *const *words)
{
    while (*words && !strstr(text, *words))
        words++;
    return *words;
}

#define MENTIONS(text, ...) mentions(text, (const char *const[]){__VA_ARGS__, NULL})

/* The last operand is written, and the registers that lead to a caller are not written otherwise.
 */
static bool writes_agree(const struct instruction *instruction, const char *text)
{
    uint64_t written = instruction->overwritten;
    for (size_t i = 0; i < instruction->effect_count; i++)
        if (instruction->effects[i].kind != EFFECT_STORE)
            written |= UINT64_C(1) << instruction->effects[i].reg;
    if (MENTIONS(text, "push", "pop ", "popf", "leave", "enter", "cpuid", "xchg", "xadd", "mulx",
                 "ssp", "call"))
        return true;
    const char *const comma = strrchr(text, ','), *const space = strrchr(text, ' ');
    const int last = register_named(comma ? comma + 1 : space ? space + 1 : text);
    const bool only_reads =
        (MENTIONS(text, "cmp", "test", "bt ", "nop", "out", "scas") && !MENTIONS(text, "pcmp")) ||
        (!comma && MENTIONS(text, "mul", "div"));
    const uint64_t expected = last >= 0 && !only_reads ? UINT64_C(1) << last : 0;
    const uint64_t followed = 1 << REGISTER_SP | 1 << REGISTER_FP | 1 << REGISTER_EXTRA;
    return (written & expected) == expected && (written & followed & ~expected) == 0;
}

static bool flow_agrees(const struct instruction *instruction, const char *text)
{
    if (MENTIONS(text, "call ") && !MENTIONS(text, "lcall"))
        return instruction->flow == FLOW_CALL || instruction->effect_count > 0;
    if (instruction->flow != FLOW_BRANCH && instruction->flow != FLOW_JUMP)
        return (text[0] != 'j' || MENTIONS(text, "*")) &&
               (strcmp(text, "ret") != 0 || instruction->flow == FLOW_LEAVE);
    return (instruction->flow == FLOW_JUMP) == MENTIONS(text, "jmp") &&
           instruction->target == strtoull(strrchr(text, ' '), NULL, 16);
}

/* Where the table has saved the frame pointer, relative to the frame; 0 if it has not. */
static int32_t tabled_fp_offset(Dwarf_Frame *row)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    assert_int_equal(dwarf_frame_register(row, REGISTER_FP, storage, &operations, &count), 0);
    return count == 2 ? (int32_t)operations[1].number : 0;
}

/* Some of glibc's own assembly pushes registers within a row. */
static bool is_row_wrong(struct code_source source, Dwarf_Frame *row)
{
    dwarf_frame_info(row, &source.start, &source.limit, NULL);
    source.limit -= INSTRUCTION_WINDOW_BYTES;
    return code_moves_stack(&source, source.start);
}

static void compare_reading(struct comparison *comparison, uint64_t address)
{
    Dwarf_Frame *row;
    Dwarf_Op *frame;
    size_t count;
    if (!comparison->tables || dwarf_cfi_addrframe(comparison->tables, address, &row) != 0)
        return;
    uint32_t instructions_left = READ_INSTRUCTIONS_MAX;
    const struct code_source source = {read_file, comparison, 0, UINT64_MAX, &instructions_left};
    struct readings readings;
    struct rule rule;
    code_read_to_exit(&source, address, true, &readings, NULL, NULL);
    comparison->tabled++;
    if (readings.count > 0 && readings.list[0].doubt <= DOUBT_RETURN &&
        reading_to_rule(&readings.list[0], &rule) && dwarf_frame_cfa(row, &frame, &count) == 0 &&
        count == 1) {
        const enum doubt doubt = readings.list[0].doubt;
        comparison->read[doubt]++;
        const bool is_wrong =
            (frame->number == rule.base && (int64_t)frame->number2 != rule.frame_offset) ||
            (rule.fp_offset != SAVED_UNCHANGED && rule.fp_offset != tabled_fp_offset(row));
        if (is_wrong && !(frame->number == REGISTER_SP && is_row_wrong(source, row)) &&
            comparison->misread[doubt]++ < REPORTS_MAX && doubt == DOUBT_NONE)
            print_message("%" PRIx64 ": read %d, fp at %d; the table has %d, fp at %d\n", address,
                          rule.frame_offset, rule.fp_offset, (int)frame->number2,
                          tabled_fp_offset(row));
    }
    free(row);
}

/* "ADDRESS:<tab>BYTES<tab>TEXT", perhaps with a comment or a symbol after it. */
static void compare_line(struct comparison *comparison, char *line)
{
    char *rest;
    const uint64_t address = strtoull(line, &rest, 16);
    char *const text = rest[0] == ':' && rest[1] == '\t' ? strchr(rest + 2, '\t') : NULL;
    if (!text || MENTIONS(text, "(bad)", ".byte"))
        return;
    *text = '\0';
    size_t end = strcspn(text + 1, "#<\n"), length = 0;
    while (text[end] == ' ')
        end--;
    text[end + 1] = '\0';
    uint8_t code[INSTRUCTION_WINDOW_BYTES] = {0};
    for (rest += 2; rest[strspn(rest, " ")] && length < sizeof code;)
        code[length++] = (uint8_t)strtoul(rest, &rest, 16);
    if (code[0] == 0x9b) /* objdump joins fwait to the next instruction */
        return;

    struct instruction instruction;
    if ((!arch_decode(code, address, &instruction) || instruction.length != length ||
         !writes_agree(&instruction, text + 1) || !flow_agrees(&instruction, text + 1)) &&
        comparison->misdecoded++ < REPORTS_MAX)
        print_message("%" PRIx64 ": %s\n", address, text + 1);
    /* Padding is never run, and its row is that of the code before it. */
    if (comparison->instructions++ % READ_EVERY == 0 && !MENTIONS(text + 1, "nop", "xchg   %ax"))
        compare_reading(comparison, address);
}

static void agrees_with_objdump_and_tables(void **state)
{
    const char *const path = *state;
    if (!arch_convention.has_decoder)
        skip();
    struct comparison comparison = {.fd = open(path, O_RDONLY | O_CLOEXEC)};
    assert_int_equal(elf_layout_read((struct elf_source){.fd = comparison.fd}, &comparison.layout),
                     0);
    Elf *const file = elf_begin(comparison.fd, ELF_C_READ_MMAP, NULL);
    comparison.tables = dwarf_getcfi_elf(file);
    char line[1024];
    assert_int_equal(setenv("FILE", path, true), 0);
    // NOLINTNEXTLINE(cert-env33-c): the command is fixed.
    FILE *const listing = popen("objdump -d --insn-width=16 \"$FILE\"", "r");
    while (fgets(line, sizeof line, listing))
        compare_line(&comparison, line);
    assert_int_equal(pclose(listing), 0);
    dwarf_cfi_end(comparison.tables);
    elf_end(file);
    close(comparison.fd);

    const size_t *const read = comparison.read, *const misread = comparison.misread;
    print_message(
        "%s: %zu instructions, %zu misdecoded. Of %zu addresses, %zu proven (%zu wrongly) "
        "and %zu read past a call (%zu wrongly)\n",
        path, comparison.instructions, comparison.misdecoded, comparison.tabled, read[DOUBT_NONE],
        misread[DOUBT_NONE], read[DOUBT_RETURN], misread[DOUBT_RETURN]);
    assert_in_range(comparison.instructions, 10000, SIZE_MAX);
    assert_int_equal(comparison.misdecoded, 0);
    assert_in_range(read[DOUBT_NONE] + read[DOUBT_RETURN], comparison.tabled * 9 / 10, SIZE_MAX);
    assert_int_equal(misread[DOUBT_NONE], 0);
    /* These are believed only if a stack bears them out. */
    assert_in_range(misread[DOUBT_RETURN], 0, read[DOUBT_RETURN] / 50);
}

enum { CODE_ADDRESS = 0x1000 };

/* `context` is a page of code at CODE_ADDRESS. */
static bool read_page(void *context, uint64_t address, void *bytes, size_t size)
{
    memcpy(bytes, (const uint8_t *)context + (address - CODE_ADDRESS), size);
    return true;
}

/* In a static program, that is where a missing weak function is. */
static void jump_to_address_zero_shows_no_frame(void **state)
{
    (void)state;
    if (!arch_convention.has_decoder)
        skip();
    /* add $24, %rsp; jmp 0 */
    uint8_t code[4096] = {0x48, 0x83, 0xc4, 0x18, 0xe9, 0xf7, 0xef, 0xff, 0xff};
    uint32_t instructions_left = READ_INSTRUCTIONS_MAX;
    const struct code_source source = {read_page, code, CODE_ADDRESS, CODE_ADDRESS + sizeof code,
                                       &instructions_left};
    struct readings readings;
    code_read_to_exit(&source, CODE_ADDRESS, true, &readings, NULL, NULL);
    assert_int_equal(readings.count, 0);
}

int main(int argc, char **argv)
{
    Dl_info library;
    elf_version(EV_CURRENT);
    if (!dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library))
        return 1;
    const struct CMUnitTest examples[] = {cmocka_unit_test(jump_to_address_zero_shows_no_frame)};
    int failures = cmocka_run_group_tests(examples, NULL, NULL);
    for (int i = 0; i < argc; i++) {
        const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(
            agrees_with_objdump_and_tables, i == 0 ? (void *)library.dli_fname : argv[i])};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures;
}
