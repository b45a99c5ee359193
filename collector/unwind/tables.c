/* libunwind keeps a table's rows in a private form, but will apply one to any cursor. So each row
 * is applied to a cursor whose registers hold tags and whose stack answers a read with the
 * address that was read. The caller's registers then spell out the rule.
 *
 * Two things here are not in libunwind's manual: the function that searches a table, and how its
 * record of a function begins. So before any real table, the installed library reads a known one.
 */
#include "collector/unwind/tables.h"

#include "collector/unwind/debug_frame.h"
#include "collector/unwind/known_table.h"

#include <errno.h>
#include <libunwind.h>
#include <limits.h>
#include <string.h>

/* Exported by libunwind, though its headers do not declare it. */
extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                              unw_proc_info_t *, int, void *);

enum {
    /* A table can be of any length, and an expression in it can loop for ever. */
    TABLE_READS_MAX = 1 << 20,
    ROW_READS_MAX = 1 << 10,
    PLT_STUB_BYTES = 16,
    WORD_BITS = sizeof(unw_word_t) * CHAR_BIT,
    TAG_SHIFT = WORD_BITS == 64 ? 52 : 25,
};

#define TAG_MIDDLE (UINT64_C(1) << (WORD_BITS == 64 ? 40 : TAG_SHIFT - 1))
#define TAG_LOADED (UINT64_C(1) << (WORD_BITS - 2))

/* What one libunwind cursor sees. */
struct target {
    const struct unwind_tables *tables;
    struct registers registers;
    bool all_registers;
    struct stack_view *stack; /* null while probing */
    uint32_t reads_left;
    struct table_program programs[2]; /* the function's common instructions, and its own */
    struct table_program *recorded;   /* in the self-test, which only looks at them */
};

/* How libunwind's record of a function, which is otherwise private, has always begun. */
struct function_record {
    struct {
        unw_word_t start;
        unw_word_t limit;
    } programs[2];
};

static const struct rule irregular = {.kind = RULE_IRREGULAR};
static unw_addr_space_t address_space;
static enum table_support support;

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    struct target *const target = argument;
    const struct unwind_tables *const tables = target->tables;
    unw_dyn_info_t table = {
        .start_ip = tables->start,
        .end_ip = tables->limit,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = tables->search_base,
                  .table_data = tables->search_table,
                  .table_len = tables->search_count * 2 * sizeof(int32_t) / sizeof(unw_word_t)},
    };
    if (tables->search_count == 0 || ip < tables->start || ip >= tables->limit)
        return -UNW_ENOINFO;
    const int error =
        UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, need_unwind_info, argument);
    const struct function_record *const record =
        error >= 0 && info->unwind_info_size >= (int)sizeof *record ? info->unwind_info : NULL;
    struct table_program *const programs =
        support == TABLES_SUPPORTED ? target->programs : target->recorded;
    for (size_t i = 0; record && programs && i < COUNT_OF(target->programs); i++)
        programs[i] = (struct table_program){.start = record->programs[i].start,
                                             .limit = record->programs[i].limit};
    return error;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libunwind fixes the type.
static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)address, (void)argument;
    return -UNW_ENOINFO;
}

static int read_table(struct target *target, uint64_t address, uint64_t *word)
{
    if (!target->tables->read(target->tables->context, address, word))
        return -UNW_EINVAL;
    for (size_t i = 0; i < COUNT_OF(target->programs); i++)
        arch_filter_table(target->tables, &target->programs[i], address, word);
    return 0;
}

/* A tag must be no address in a table. With 32 bits, tags keep to the other half of the space. */
static uint64_t tag_origin(const struct unwind_tables *tables)
{
    return WORD_BITS == 64 ? 0 : ~tables->start & UINT32_C(1) << 31;
}

static int read_memory(struct target *target, uint64_t address, uint64_t *word)
{
    const struct unwind_tables *const tables = target->tables;
    if (target->reads_left == 0)
        return -UNW_EINVAL;
    target->reads_left--;
    if (target->stack && stack_view_read(target->stack, address, word))
        return 0;
    if (address >= tables->start && address < tables->limit)
        return read_table(target, address, word);
    if (target->stack || (address ^ tag_origin(tables)) >> TAG_SHIFT == 0 || address & TAG_LOADED)
        return -UNW_EINVAL;
    *word = address | TAG_LOADED;
    return 0;
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int write,
                      void *argument)
{
    (void)space;
    uint64_t value;
    const int error = write ? -UNW_EINVAL : read_memory(argument, address, &value);
    if (error == 0)
        *word = (unw_word_t)value;
    return error;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    const struct target *const target = argument;
    const bool followed = number == REGISTER_PC || number == REGISTER_SP || number == REGISTER_FP ||
                          number == REGISTER_EXTRA || number == REGISTER_LINK;
    if (write || number < 0 || number >= REGISTER_COUNT || !(followed || target->all_registers))
        return -UNW_EBADREG;
    *value = target->registers.values[number];
    return 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libunwind fixes the type.
static int access_fpreg(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value, int write,
                        void *argument)
{
    (void)space, (void)number, (void)value, (void)write, (void)argument;
    return -UNW_EBADREG;
}

/* Applies a row, and gives the caller's followed registers; 0 for one that is not known. */
static int apply(struct target *target, void *row, struct registers *caller)
{
    static const int followed[] = {REGISTER_PC, REGISTER_SP, REGISTER_FP, REGISTER_EXTRA};
    unw_cursor_t cursor;
    target->reads_left = ROW_READS_MAX;
    if (unw_init_remote(&cursor, address_space, target) < 0 ||
        unw_apply_reg_state(&cursor, row) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT_OF(followed); i++) {
        unw_word_t value;
        const int number = followed[i] == REGISTER_PC ? UNW_REG_IP : followed[i];
        caller->values[followed[i]] = unw_get_reg(&cursor, number, &value) < 0 ? 0 : value;
    }
    return 0;
}

/* Where a register was saved, judging by its tag. False if a rule cannot say it. */
static bool read_saved(uint64_t value, uint64_t unchanged, uint64_t frame, int32_t *offset)
{
    const int64_t distance = (int64_t)((value ^ TAG_LOADED) - frame);
    if (value == unchanged)
        *offset = SAVED_UNCHANGED;
    else if (value == 0)
        *offset = SAVED_NOWHERE;
    else if (distance == (int32_t)distance && distance != SAVED_NOWHERE &&
             distance != SAVED_UNCHANGED)
        *offset = (int32_t)distance;
    else
        return false;
    return true;
}

static struct rule probe_once(struct target target, void *row, uint64_t pc, uint64_t salt)
{
    uint64_t *const tags = target.registers.values;
    const uint64_t origin = tag_origin(target.tables);
    for (uint64_t i = 0; i < REGISTER_COUNT; i++)
        tags[i] = origin | (i + 1) << TAG_SHIFT | TAG_MIDDLE | salt;
    tags[REGISTER_PC] = pc;
    struct registers caller;
    if (apply(&target, row, &caller) < 0)
        return irregular;
    const uint64_t *const values = caller.values;
    if (values[REGISTER_PC] == 0)
        return (struct rule){.kind = RULE_ROOT};

    const uint64_t frame = values[REGISTER_SP];
    const uint64_t base = ((frame ^ origin) >> TAG_SHIFT) - 1;
    if (base != REGISTER_SP && base != REGISTER_FP && base != REGISTER_EXTRA)
        return irregular;
    struct rule rule = {
        .kind = RULE_FRAME, .base = (uint8_t)base, .frame_offset = (int32_t)(frame - tags[base])};
    int32_t extra_offset = 0;
    const bool regular =
        tags[base] + (uint64_t)rule.frame_offset == frame &&
        read_saved(values[REGISTER_PC], tags[REGISTER_LINK], frame, &rule.return_offset) &&
        read_saved(values[REGISTER_FP], tags[REGISTER_FP], frame, &rule.fp_offset) &&
        read_saved(values[REGISTER_EXTRA], tags[REGISTER_EXTRA], frame, &extra_offset);
    /* Its loss can end a walk early, under a trampoline of the dynamic linker, but not mislead. */
    rule.extra_offset =
        (int16_t)(extra_offset == (int16_t)extra_offset ? extra_offset : SAVED_NOWHERE);
    return regular ? rule : irregular;
}

/* Two probes with different tags expose rows that align a register, or that use the pc. */
static bool probe(const struct target *target, void *row, uint64_t pc, uint64_t other_pc,
                  struct rule *rule)
{
    *rule = probe_once(*target, row, pc, 0);
    const struct rule other = probe_once(*target, row, other_pc, 0x1238);
    return rule_equal(rule, &other);
}

struct lesson {
    struct target target;
    rule_receiver *receive;
    void *context;
    uint32_t rows;
    uint64_t first; /* the function's first address */
};

static void give_row(struct lesson *lesson, uint64_t start, uint64_t limit, struct rule rule)
{
    const struct rule at_entry = {
        .kind = RULE_FRAME, .base = REGISTER_SP, .frame_offset = arch_mend_rule(&rule)};
    /* The first row has the same fault, but nothing in it shows that. */
    if (at_entry.frame_offset != 0 && lesson->rows == 1)
        lesson->receive(lesson->context, lesson->first, start, &at_entry);
    if (lesson->rows++ == 0)
        lesson->first = start;
    lesson->receive(lesson->context, start, limit, &rule);
}

static int learn_row(void *argument, void *row, size_t size, unw_word_t start, unw_word_t limit)
{
    (void)size;
    struct lesson *const lesson = argument;
    const uint64_t stub = start / PLT_STUB_BYTES * PLT_STUB_BYTES;
    struct rule rules[PLT_STUB_BYTES];
    if (start < lesson->target.tables->start || limit > lesson->target.tables->limit)
        return -UNW_EINVAL;
    if (probe(&lesson->target, row, stub, stub + PLT_STUB_BYTES - 1, &rules[0])) {
        give_row(lesson, start, limit, rules[0]);
        return 0;
    }
    /* One row covers a whole PLT, by the pc's place within a stub. */
    for (uint64_t i = 0; i < PLT_STUB_BYTES; i++)
        if (!probe(&lesson->target, row, stub + i, stub + i + PLT_STUB_BYTES, &rules[i]))
            rules[i] = irregular;
    for (uint64_t address = start; address < limit; address++)
        lesson->receive(lesson->context, address, address + 1, &rules[address % PLT_STUB_BYTES]);
    return 0;
}

static int each_row(struct target *target, unw_cursor_t *cursor, unw_reg_states_callback callback,
                    void *argument)
{
    target->reads_left = TABLE_READS_MAX;
    int error = unw_init_remote(cursor, address_space, target);
    if (error >= 0)
        error = unw_reg_states_iterate(cursor, callback, argument);
    if (error == -UNW_ENOINFO)
        return -ENOENT;
    return error < 0 ? -EINVAL : 0;
}

static int learn_rows(struct target target, uint64_t address, rule_receiver *receive, void *context)
{
    struct lesson lesson = {.target = target, .receive = receive, .context = context};
    lesson.target.all_registers = true;
    lesson.target.registers.values[REGISTER_PC] = address;
    unw_cursor_t cursor;
    return each_row(&lesson.target, &cursor, learn_row, &lesson);
}

struct row_check {
    size_t count;
    bool wrong;
};

static void check_row(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    struct row_check *const check = context;
    const size_t i = check->count++;
    check->wrong |= i >= KNOWN_ROW_COUNT || start != known_table.rows[i].start ||
                    limit != known_table.rows[i].limit || rule->kind != RULE_FRAME ||
                    rule->base != REGISTER_SP ||
                    rule->frame_offset != known_table.rows[i].rule.frame_offset ||
                    rule->return_offset != known_table.rows[i].rule.return_offset ||
                    rule->fp_offset != known_table.rows[i].rule.fp_offset;
}

enum table_support table_reader_support(void)
{
    if (support != TABLES_UNTESTED)
        return support;
    struct table_program programs[COUNT_OF(known_table.programs)] = {0};
    struct row_check check = {0};
    const int error =
        learn_rows((struct target){.tables = &known_table.tables, .recorded = programs},
                   known_table.rows[0].start, check_row, &check);
    support = error < 0 || check.wrong || check.count != KNOWN_ROW_COUNT     ? TABLES_MISREAD
              : memcmp(programs, known_table.programs, sizeof programs) != 0 ? TABLES_UNFILTERED
                                                                             : TABLES_SUPPORTED;
    return support;
}

/* `tables` are valid while `set` is. */
static bool find_in_debug_frame(struct unwind_tables *tables, uint64_t address,
                                struct loose_tables *set)
{
    return tables->debug_frame && debug_frame_find(tables->debug_frame, address, set) &&
           loose_tables_find(set, address, tables);
}

static int learn(const struct unwind_tables *tables, uint64_t address, rule_receiver *receive,
                 void *context)
{
    if (table_reader_support() == TABLES_MISREAD)
        return -ENOTSUP;
    CLEANUP(loose_tables_free) struct loose_tables set = {0};
    struct unwind_tables chosen = *tables;
    const int error = learn_rows((struct target){.tables = &chosen}, address, receive, context);
    return error == -ENOENT && find_in_debug_frame(&chosen, address, &set)
               ? learn_rows((struct target){.tables = &chosen}, address, receive, context)
               : error;
}

struct irregular_step {
    struct target finder;
    struct target target;
    uint64_t address;
    struct registers caller;
    int end;
};

static int step_row(void *argument, void *row, size_t size, unw_word_t start, unw_word_t limit)
{
    (void)size;
    struct irregular_step *const step = argument;
    memcpy(step->target.programs, step->finder.programs, sizeof step->target.programs);
    if (step->address >= start && step->address < limit)
        step->end =
            apply(&step->target, row, &step->caller) < 0 ? MARKER_UNREADABLE_STACK : WALK_ON;
    return 0;
}

static int step(const struct unwind_tables *tables, struct cursor *cursor, struct stack_view *stack)
{
    CLEANUP(loose_tables_free) struct loose_tables set = {0};
    struct unwind_tables chosen = *tables;
    struct irregular_step work = {
        .finder = {.tables = &chosen, .all_registers = true},
        .target = {.tables = &chosen,
                   .registers = cursor->registers,
                   .all_registers = cursor->interrupted,
                   .stack = stack},
        .address = cursor_address(cursor),
        .end = MARKER_BAD_UNWIND_INFO,
    };
    if (table_reader_support() == TABLES_MISREAD)
        return MARKER_BAD_UNWIND_INFO;
    if (cursor->guessed && !arch_settle_guess(&irregular, work.target.registers.values))
        return MARKER_NO_UNWIND_INFO;
    work.finder.registers.values[REGISTER_PC] = work.address;
    unw_cursor_t function;
    int error = each_row(&work.finder, &function, step_row, &work);
    if (error == -ENOENT && find_in_debug_frame(&chosen, work.address, &set))
        error = each_row(&work.finder, &function, step_row, &work);
    if (error < 0 || work.end != WALK_ON)
        return work.end == WALK_ON ? MARKER_BAD_UNWIND_INFO : work.end;
    cursor->registers = work.caller;
    cursor->registers.values[REGISTER_PC] = arch_code_address(work.caller.values[REGISTER_PC]);
    cursor->interrupted = unw_is_signal_frame(&function) > 0;
    cursor->guessed = false;
    return work.caller.values[REGISTER_PC] ? WALK_ON : MARKER_BAD_UNWIND_INFO;
}

const struct table_reader *table_reader_get(void)
{
    static const struct table_reader reader = {learn, step};
    unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = get_dyn_info_list_addr,
        .access_mem = access_mem,
        .access_reg = access_reg,
        .access_fpreg = access_fpreg,
    };
    if (!address_space)
        address_space = unw_create_addr_space(&accessors, 0);
    return address_space ? &reader : NULL;
}
