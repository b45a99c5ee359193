/* Runs on any processor, and compares the ARM decoder with objdump, and the reader and .ARM.exidx
 * with .debug_frame, at every instruction. It prints each difference, and then its counts.
 *
 *     compare_code FILE LISTING DEBUG_FILE
 *
 * The reader is shown neither symbols nor .debug_frame. */
#include "collector/unwind/arm/reader.h"

#include <assert.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>

enum { REPORTS_MAX = 2000, LINE_BYTES = 1024, MODE_EVERY = 101 };

/* The first segments of a file, as they are loaded. */
struct image {
    uint8_t *bytes;
    uint32_t start;
    uint32_t size;
    struct rule *rules; /* that the reader has given, for each halfword */
    struct arm_module module;
};

static bool read_image(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct image *const image = context;
    const uint64_t offset = address - image->start;
    if (offset >= image->size)
        return false;
    memset(bytes, 0, size);
    memcpy(bytes, image->bytes + offset, MINIMUM(size, image->size - offset));
    return true;
}

static void open_module(struct image *image)
{
    image->module.text =
        (struct arm_text){read_image, image, image->start, .limit = image->start + image->size};
    image->module.exidx.read = read_image;
    image->module.context = image->module.exidx.context = image;
}

static struct arm_module *with_budget(struct image *image)
{
    image->module.text.instructions_left = ARM_READ_INSTRUCTIONS_MAX;
    return &image->module;
}

struct comparison {
    struct image image;
    Dwarf_CFI *frames;
    size_t instructions, misdecoded;
    uint16_t *writes; /* for each halfword, the registers that objdump shows to be written */
    size_t tabled, stale, readings, unread, misread, misread_frames;
    size_t calls, unread_calls, exidx_calls, misread_exidx;
    size_t modes, unsure_modes, wrong_modes;
    size_t reports;
};

static void report(struct comparison *comparison, const char *what, uint32_t address,
                   const char *text)
{
    if (comparison->reports++ < REPORTS_MAX)
        printf("# %s %x: %s\n", what, address & ~1U, text);
}

static bool starts_with(const char *text, const char *const *words)
{
    while (*words && strncmp(text, *words, strlen(*words)) != 0)
        words++;
    return *words;
}

#define STARTS_WITH(text, ...) starts_with(text, (const char *const[]){__VA_ARGS__, NULL})

/* The number of the register that `text` begins with, or -1. */
static int register_at(const char *text)
{
    static const char names[][3] = {"sl", "fp", "ip", "sp", "lr", "pc"};
    if (text[0] == 'r' && text[1] >= '0' && text[1] <= '9')
        return (int)strtol(text + 1, NULL, 10);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(text, names[i], 2) == 0)
            return 10 + (int)i;
    return -1;
}

static uint32_t registers_in(const char *text, const char *end)
{
    uint32_t list = 0;
    for (const char *at = text; at && *at && at != end; at++)
        if ((at == text || strchr(" {", at[-1])) && register_at(at) >= 0)
            list |= 1U << register_at(at);
    return list;
}

/* What an instruction writes, by objdump's text. */
static uint32_t listed_writes(const char *name, const char *operands)
{
    const char *const list = strchr(operands, '{'), *const memory = strchr(operands, '[');
    const int first = register_at(operands);
    uint32_t written = 0;
    if (STARTS_WITH(name, "push", "pop", "vpush", "vpop"))
        written = 1U << ARM_SP;
    else if (memory && (strchr(memory, '!') || strstr(memory, "], ")))
        written = registers_in(memory + 1, memory + 2);
    else if (list && !memory && strchr(operands, '!'))
        written = 1U << first;
    if (STARTS_WITH(name, "pop", "ldm"))
        return written | registers_in(list, NULL);
    if (STARTS_WITH(name, "ldrd", "ldrexd", "ldaexd"))
        return written | registers_in(operands, memory) |
               (strchr(operands, ',') + 2 == memory ? 2U << first : 0);
    if (STARTS_WITH(name, "umull", "smull", "umlal", "smlal", "umaal", "smlsl"))
        return registers_in(operands, strchr(strchr(operands, ',') + 1, ','));
    if (STARTS_WITH(name, "mrc", "mrrc") || (STARTS_WITH(name, "vmov") && first >= 0))
        return registers_in(operands, NULL);
    if (STARTS_WITH(name, "svc"))
        return 1;
    const bool only_reads = !STARTS_WITH(name, "strex", "stlex") &&
                            STARTS_WITH(name, "st", "cm", "tst", "teq", "cb", "bx", "blx", "vldm",
                                        "vstm", "fldm", "fstm", "vmsr");
    return first < 0 || only_reads ? written : written | 1U << first;
}

static bool agrees_with_listing(const struct arm_instruction *instruction, const char *name,
                                const char *operands)
{
    uint32_t listed = listed_writes(name, operands), written = 0;
    for (unsigned reg = 0; reg < ARM_PC; reg++)
        written |= (uint32_t)arm_writes(instruction, reg) << reg;
    const bool is_branch = name[0] == 'b' && !STARTS_WITH(name, "bf", "bic", "bkpt");
    const bool jumps = is_branch || STARTS_WITH(name, "cb", "tbb", "tbh", "udf", "bkpt");
    if (instruction->flow == ARM_UNDEFINED ||
        (instruction->flow != ARM_NEXT) != (jumps || listed >> ARM_PC))
        return false;
    if (instruction->flow == ARM_LEAVE && listed >> ARM_PC) /* see struct arm_instruction */
        return (written & listed) == (listed & ~(1U << ARM_PC));
    const char *const label = strstr(operands, " <"), *const comma = strchr(operands, ',');
    if (jumps && label &&
        (instruction->target & ~1U) !=
            strtoul(comma && comma < label ? comma + 1 : operands, NULL, 16))
        return false;
    listed &= ~(1U << ARM_PC);
    return written == listed;
}

/* Where the table has saved a register, relative to the frame; 0 if it has not. */
static int32_t tabled_offset(Dwarf_Frame *row, int reg)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    return dwarf_frame_register(row, reg, storage, &operations, &count) == 0 && count == 2
               ? (int32_t)operations[1].number
               : 0;
}

static bool tabled_rule(Dwarf_CFI *frames, uint32_t address, struct rule *rule)
{
    Dwarf_Frame *row;
    Dwarf_Op *frame;
    size_t count;
    if (dwarf_cfi_addrframe(frames, address & ~1U, &row) != 0)
        return false;
    const bool is_plain = dwarf_frame_cfa(row, &frame, &count) == 0 && count == 1;
    if (is_plain)
        *rule = (struct rule){(int32_t)frame->number2,    tabled_offset(row, ARM_LR),
                              tabled_offset(row, ARM_R7), (int16_t)tabled_offset(row, ARM_R11),
                              (uint8_t)frame->number,     RULE_FRAME};
    free(row);
    return is_plain;
}

/* A row may be out of date for the rest of a block. GCC describes only the last of the additions
 * that undo a large frame, and Clang no epilogue at all. */
static bool is_row_stale(const struct comparison *comparison, uint32_t address, uint8_t base)
{
    Dwarf_Frame *row;
    Dwarf_Addr start;
    if (dwarf_cfi_addrframe(comparison->frames, address & ~1U, &row) != 0)
        return false;
    dwarf_frame_info(row, &start, NULL, NULL);
    free(row);
    for (uint32_t at = (address & ~1U) - 2; at >= start; at -= 2) {
        const uint16_t written = comparison->writes[(at - comparison->image.start) / 2];
        if (written >> ARM_PC || written >> base & 1)
            return !(written >> ARM_PC);
    }
    return false;
}

/* Either may go by the stack pointer where the other goes by a frame pointer. Only running the code
 * can compare those, which the tests of tests/arm do. */
static bool agrees_with_table(const struct rule *rule, const struct rule *tabled)
{
    return (rule->base != tabled->base || rule->frame_offset == tabled->frame_offset) &&
           rule->return_offset == tabled->return_offset &&
           (rule->fp_offset == tabled->fp_offset || rule->fp_offset == SAVED_NOWHERE) &&
           (rule->extra_offset == tabled->extra_offset || rule->extra_offset == SAVED_NOWHERE);
}

static void check_rule(struct comparison *comparison, uint32_t address, const struct rule *rule)
{
    struct rule tabled;
    char text[LINE_BYTES];
    if (rule->kind != RULE_FRAME || !tabled_rule(comparison->frames, address, &tabled) ||
        agrees_with_table(rule, &tabled))
        return;
    if (is_row_stale(comparison, address, tabled.base)) {
        comparison->stale++;
        return;
    }
    (void)snprintf(text, sizeof text,
                   "r%d%+d lr %d r7 %d r11 %d; the table has r%d%+d lr %d r7 %d r11 %d", rule->base,
                   rule->frame_offset, rule->return_offset, rule->fp_offset, rule->extra_offset,
                   tabled.base, tabled.frame_offset, tabled.return_offset, tabled.fp_offset,
                   tabled.extra_offset);
    report(comparison, "misread", address, text);
    comparison->misread++;
    comparison->misread_frames +=
        rule->base == tabled.base && rule->frame_offset != tabled.frame_offset;
}

/* Every rule that is given is checked, and not just the first for its address. */
static void receive_rule(void *context, const struct arm_learned *learned)
{
    struct comparison *const comparison = context;
    struct rule *const known =
        &comparison->image.rules[(learned->address - comparison->image.start) / 2];
    if (!rule_equal(known, &learned->rule))
        check_rule(comparison, learned->address, &learned->rule);
    *known = learned->rule;
}

static void compare_reading(struct comparison *comparison, uint32_t address, bool is_call,
                            const char *text)
{
    struct image *const image = &comparison->image;
    struct rule tabled, rule = image->rules[(address - image->start) / 2];
    struct exidx_entry entry;
    const bool is_tabled = tabled_rule(comparison->frames, address, &tabled);
    if (rule.kind == RULE_UNKNOWN) {
        rule = arm_read_at_instruction(with_budget(image), address);
        receive_rule(comparison, &(struct arm_learned){address, .rule = rule});
        comparison->readings++;
    }
    comparison->tabled += is_tabled;
    comparison->calls += is_call;
    if (rule.kind == RULE_UNKNOWN) {
        comparison->unread++;
        comparison->unread_calls += is_call;
        report(comparison, "unread", address, text);
    }
    if (!is_call || !is_tabled || !exidx_find(&image->module.exidx, address, &entry) ||
        entry.rule.kind == RULE_UNKNOWN)
        return;
    comparison->exidx_calls++;
    if (!agrees_with_table(&entry.rule, &tabled)) {
        comparison->misread_exidx++;
        report(comparison, "exidx", address, text);
    }
}

/* A stub of one or two Thumb instructions among ARM code has no frame in either mode. */
static bool has_same_rule(struct image *image, uint32_t address, uint32_t other)
{
    image->module.receive = NULL;
    const struct rule rule = arm_read_at_instruction(with_budget(image), address);
    const struct rule other_rule = arm_read_at_instruction(with_budget(image), other);
    image->module.receive = receive_rule;
    return rule_equal(&rule, &other_rule);
}

static void compare_mode(struct comparison *comparison, uint32_t address, const char *text)
{
    uint32_t found = address & ~1U;
    comparison->modes++;
    if (!arm_read_mode(with_budget(&comparison->image), &found)) {
        comparison->unsure_modes++;
    } else if (found != address && !has_same_rule(&comparison->image, address, found)) {
        comparison->wrong_modes++;
        report(comparison, "mode", address, text);
    }
}

/* "ADDRESS:<tab>BYTES<tab>NAME<tab>OPERANDS", perhaps with a comment. */
static void compare_line(struct comparison *comparison, char *line, bool only_notes_writes)
{
    char *bytes;
    line[strcspn(line, "@;\n")] = '\0';
    uint32_t address = (uint32_t)strtoul(line, &bytes, 16);
    const char *const tab = bytes[0] == ':' && bytes[1] == '\t' ? strchr(bytes + 2, '\t') : NULL;
    /* Padding is never run. */
    if (!tab || STARTS_WITH(tab + 1, ".", "nop", "\t", "andeq\tr0, r0, r0", "movs\tr0, r0") ||
        address - comparison->image.start >= comparison->image.size)
        return;
    const char *const name = tab + 1, *const operands = name + strcspn(name, "\t");
    const bool is_thumb = strcspn(bytes + 2, " ") == 4;
    const unsigned length = is_thumb && bytes[7] == ' ' ? 2 : 4;
    address |= is_thumb;
    comparison->writes[(address - comparison->image.start) / 2] =
        (uint16_t)(listed_writes(name, operands + (*operands != '\0')) |
                   (strcmp(name, "bx\tlr") == 0 || STARTS_WITH(name, "b\t", "b.")) << ARM_PC);
    if (only_notes_writes)
        return;

    struct arm_instruction instruction;
    arm_text_decode(&with_budget(&comparison->image)->text, address, &instruction);
    if (instruction.length != length ||
        !agrees_with_listing(&instruction, name, operands + (*operands != '\0'))) {
        comparison->misdecoded++;
        report(comparison, "misdecoded", address, name);
    }
    compare_reading(comparison, address, instruction.flow == ARM_CALL, name);
    if (comparison->instructions++ % MODE_EVERY == 0)
        compare_mode(comparison, address, name);
}

static void load_image(Elf *file, int fd, struct image *image)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file, i, &segment); i++) {
        if (segment.p_type == PT_ARM_EXIDX)
            image->module.exidx = (struct exidx){.address = (uint32_t)segment.p_vaddr,
                                                 .size = (uint32_t)segment.p_memsz};
        if (segment.p_type != PT_LOAD || segment.p_flags & PF_W)
            continue;
        const uint32_t before = image->size;
        image->start = before ? image->start : (uint32_t)segment.p_vaddr;
        image->size = (uint32_t)(segment.p_vaddr + segment.p_filesz) - image->start;
        uint8_t *const bytes = realloc(image->bytes, image->size);
        assert(bytes);
        image->bytes = bytes;
        memset(bytes + before, 0, image->size - before);
        const ssize_t got = pread(fd, bytes + (segment.p_vaddr - image->start), segment.p_filesz,
                                  (off_t)segment.p_offset);
        assert(got == (ssize_t)segment.p_filesz);
    }
    image->rules = calloc(image->size / 2 + 1, sizeof *image->rules);
    open_module(image);
    image->module.receive = receive_rule;
}

int main(int argc, char **argv)
{
    char *const *const paths = argv + 1;
    assert(argc == 4);
    elf_version(EV_CURRENT);
    CLEANUP(close_fd) const int fd = open(paths[0], O_RDONLY | O_CLOEXEC);
    CLEANUP(close_fd) const int debug_fd = open(paths[2], O_RDONLY | O_CLOEXEC);
    Elf *const file = elf_begin(fd, ELF_C_READ, NULL);
    Dwarf *const dwarf = dwarf_begin(debug_fd, DWARF_C_READ);
    FILE *const listing = fopen(paths[1], "re");
    struct comparison c = {.frames = dwarf_getcfi(dwarf)};
    assert(file && listing);
    load_image(file, fd, &c.image);
    c.writes = calloc(c.image.size / 2 + 1, sizeof *c.writes);
    for (int pass = 0; pass < 2 && fseek(listing, 0, SEEK_SET) == 0; pass++)
        for (char line[LINE_BYTES]; fgets(line, sizeof line, listing);)
            compare_line(&c, line, pass == 0);
    printf("instructions=%zu misdecoded=%zu tabled=%zu stale=%zu readings=%zu unread=%zu "
           "misread=%zu misread_frames=%zu "
           "calls=%zu unread_calls=%zu exidx_calls=%zu misread_exidx=%zu modes=%zu "
           "unsure_modes=%zu wrong_modes=%zu\n",
           c.instructions, c.misdecoded, c.tabled, c.stale, c.readings, c.unread, c.misread,
           c.misread_frames, c.calls, c.unread_calls, c.exidx_calls, c.misread_exidx, c.modes,
           c.unsure_modes, c.wrong_modes);
    (void)fclose(listing);
    dwarf_end(dwarf);
    elf_end(file);
    free(c.image.bytes);
    free(c.image.rules);
    free(c.writes);
    return 0;
}
