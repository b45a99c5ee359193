/* Unwind rules for a Go function. Its table gives the size of its frame at each address. What that
 * leaves out is read from the code: where the frame pointer is saved, and where stacks change. */
#include "collector/runtime/go/module.h"

#include "collector/unwind/instruction.h"

#include <errno.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    FRAME_BYTES_MAX = 1 << 30,
    NAME_BYTES_MAX = 64,
    SWITCHER_BYTES_MAX = 512,
};

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)
#define FIND(code, size, bytes) ((const uint8_t *)memmem(code, size, bytes, sizeof(bytes) - 1))

enum role {
    ROLE_ORDINARY,
    ROLE_ROOT,     /* a stack begins here; if it came from another, it never goes back */
    ROLE_INJECTED, /* a signal handler makes an interrupted function seem to have called it */
    ROLE_SWITCHER, /* it moves the stack pointer in a way that its table does not show */
};

/* The places where a function's rules change for a reason other than its frame's size. */
enum place {
    PLACE_SAVED,    /* the caller's frame pointer has been saved */
    PLACE_LINKED,   /* the function has set its own */
    PLACE_SWITCHED, /* it may have changed stacks */
    PLACE_IN_C,     /* asmcgocall has stored its goroutine and depth */
    PLACE_BACK,     /* it has returned to the goroutine's stack */
    PLACE_BACK_END,
    PLACE_COUNT,
};

#define NOWHERE UINT64_MAX

struct shape {
    enum role role;
    uint64_t places[PLACE_COUNT];
    bool saves_by_move; /* as until Go 1.21, and not by pushing */
    int16_t depth_offset;
};

static bool is_among(const char *name, const char *const names[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* A wrapper between calling conventions has the name of what it wraps, but not the flags. */
static enum role find_role(const char *name, uint32_t flags)
{
    static const char *const roots[] = {
        "runtime.goexit",    "runtime.mstart", "runtime.rt0_go", "runtime.mcall",
        "runtime.morestack", "runtime.clone",  "gogo",           "runtime.switchToCrashStack0"};
    static const char *const injected[] = {"runtime.asyncPreempt", "runtime.sigpanic",
                                           "runtime.sigpanic0", "runtime.debugCallV2"};
    if (flags & (GO_FUNCTION_IS_TOP | GO_FUNCTION_WRITES_SP) &&
        is_among(name, roots, COUNT_OF(roots)))
        return ROLE_ROOT;
    if (is_among(name, injected, COUNT_OF(injected)))
        return ROLE_INJECTED;
    return flags & GO_FUNCTION_WRITES_SP ? ROLE_SWITCHER : ROLE_ORDINARY;
}

/* `address` follows the instruction that first lowers the stack pointer, by `size`. */
static void read_prologue(const struct go_code *code, uint64_t address, int32_t size,
                          struct shape *shape)
{
    uint8_t bytes[8];
    if (!go_code_read(code, address - 1, bytes, sizeof bytes))
        return;
    const size_t move_length = STARTS_WITH(bytes + 1, "\x48\x89\x2c\x24")   ? 4
                               : STARTS_WITH(bytes + 1, "\x48\x89\x6c\x24") ? 5
                               : STARTS_WITH(bytes + 1, "\x48\x89\xac\x24") ? 8
                                                                            : 0;
    if (size == WORD && bytes[0] == 0x55) { /* push %rbp */
        shape->places[PLACE_SAVED] = address;
        if (STARTS_WITH(bytes + 1, "\x48\x89\xe5")) /* mov %rsp, %rbp */
            shape->places[PLACE_LINKED] = address + 3;
    } else if (move_length > 0) { /* mov %rbp, N(%rsp); lea N(%rsp), %rbp */
        shape->saves_by_move = true;
        shape->places[PLACE_SAVED] = address + move_length;
        shape->places[PLACE_LINKED] = address + 2 * move_length;
    }
}

static bool writes_sp(const struct instruction *instruction)
{
    bool writes = instruction->overwritten >> REGISTER_SP & 1;
    for (size_t i = 0; i < instruction->effect_count; i++)
        writes |= instruction->effects[i].kind != EFFECT_STORE &&
                  instruction->effects[i].reg == REGISTER_SP;
    return writes;
}

/* Up to where the stack pointer is surely the caller's. */
static uint64_t find_switch(const struct go_code *code, uint64_t entry)
{
    uint8_t bytes[INSTRUCTION_WINDOW_BYTES];
    struct instruction instruction;
    uint64_t address = entry;
    while (address < entry + SWITCHER_BYTES_MAX &&
           go_code_read(code, address, bytes, sizeof bytes) &&
           arch_decode(bytes, address, &instruction) && !writes_sp(&instruction))
        address += instruction.length;
    return address;
}

/* A call back into Go may move the goroutine's stack, and leave C with a stale frame pointer. */
static void read_call_of_c(const struct go_code *code, uint64_t entry, struct shape *shape)
{
    uint8_t bytes[SWITCHER_BYTES_MAX + 2 * WORD];
    if (!go_code_read(code, entry, bytes, sizeof bytes))
        return;
    /* mov 8(%rdi), %rdi; sub %rdx, %rdi; mov %rdi, N(%rsp) */
    const uint8_t *const depth =
        FIND(bytes, SWITCHER_BYTES_MAX, "\x48\x8b\x7f\x08\x48\x29\xd7\x48\x89");
    /* mov %rsi, %rsp; mov %eax, N(%rsp) */
    const uint8_t *const back = FIND(bytes, SWITCHER_BYTES_MAX, "\x48\x89\xf4\x89\x44\x24");
    const uint8_t *const leave = back ? memchr(back, 0xc3, 2 * WORD) : NULL;
    if (!depth || !leave || back < depth)
        return;
    const bool has_offset = depth[9] == 0x7c;
    shape->depth_offset = (int16_t)(has_offset ? depth[11] : 0);
    shape->places[PLACE_IN_C] = entry + (uint64_t)(depth - bytes) + 11 + has_offset;
    shape->places[PLACE_BACK] = entry + (uint64_t)(back - bytes) + 3;
    shape->places[PLACE_BACK_END] = entry + (uint64_t)(leave - bytes) + 1;
}

static struct shape read_shape(const struct go_code *code, const struct go_function *function)
{
    struct go_table *const table = &code->module->table;
    const uint64_t bias = code->placement->bias;
    char name[NAME_BYTES_MAX];
    if (!go_function_name(table, function->name, name, sizeof name))
        name[0] = '\0';
    struct shape shape = {.role = find_role(name, function->flags)};
    for (size_t i = 0; i < PLACE_COUNT; i++)
        shape.places[i] = NOWHERE;
    struct go_values sizes = go_values_begin(table, function, function->frame_sizes);
    while (go_values_next(&sizes) && sizes.value == 0)
        continue;
    if (sizes.value > 0)
        read_prologue(code, bias + sizes.start, sizes.value, &shape);
    if (shape.role == ROLE_ROOT && function->flags & GO_FUNCTION_IS_TOP)
        shape.places[PLACE_SWITCHED] = 0;
    else if (shape.role == ROLE_ROOT || shape.role == ROLE_SWITCHER)
        shape.places[PLACE_SWITCHED] = shape.places[PLACE_LINKED] != NOWHERE
                                           ? shape.places[PLACE_LINKED]
                                           : find_switch(code, bias + function->entry) + 1;
    if (shape.role == ROLE_SWITCHER && strcmp(name, "runtime.asmcgocall") == 0)
        read_call_of_c(code, bias + function->entry, &shape);
    return shape;
}

/* `is_unlinked`: the frame pointer is the caller's again. */
static struct rule rule_at(const struct shape *shape, uint64_t address, int32_t size,
                           bool is_unlinked)
{
    const uint64_t *const places = shape->places;
    const bool has_frame = places[PLACE_LINKED] != NOWHERE;
    struct rule rule = {.kind = shape->role == ROLE_INJECTED ? RULE_INJECTED : RULE_FRAME,
                        .base = REGISTER_SP,
                        .frame_offset = size + WORD,
                        .return_offset = -WORD};
    if (size > 0 && address >= places[PLACE_SAVED])
        rule.fp_offset = -2 * WORD;
    if (address < places[PLACE_SWITCHED] ||
        (address >= places[PLACE_BACK] && address < places[PLACE_BACK_END]))
        return rule;
    if (shape->role == ROLE_ROOT)
        return (struct rule){.kind = RULE_ROOT};
    if (address >= places[PLACE_IN_C] && address < places[PLACE_BACK]) {
        rule.kind = RULE_SWITCH_BY_DEPTH;
        rule.extra_offset = shape->depth_offset;
        return rule;
    }
    if (has_frame && (size == 0 || is_unlinked))
        return rule;
    return (struct rule){.kind = RULE_SWITCH,
                         .base = REGISTER_FP,
                         .frame_offset = 2 * WORD,
                         .return_offset = -WORD,
                         .fp_offset = -2 * WORD,
                         .extra_offset = has_frame ? SAVED_UNCHANGED : GO_SKIPS_CALLER};
}

/* An epilogue that restores the frame pointer by a move does so before it frees the frame. */
static uint64_t find_unlinked(const struct go_code *code, const struct shape *shape, uint64_t limit)
{
    uint8_t bytes[7];
    if (shape->role != ROLE_SWITCHER || !shape->saves_by_move ||
        !go_code_read(code, limit - sizeof bytes, bytes, sizeof bytes))
        return limit;
    /* add $N, %rsp */
    return STARTS_WITH(bytes + 3, "\x48\x83\xc4") ? limit - 4
           : STARTS_WITH(bytes, "\x48\x81\xc4")   ? limit - 7
                                                  : limit;
}

static void give_row(const struct go_code *code, const struct shape *shape,
                     const struct go_values *sizes, rule_receiver *receive, void *receiver)
{
    const uint64_t row_limit = code->placement->bias + sizes->limit;
    const uint64_t unlinked = find_unlinked(code, shape, row_limit);
    for (uint64_t start = code->placement->bias + sizes->start, limit; start < row_limit;
         start = limit) {
        limit = unlinked > start ? unlinked : row_limit;
        for (size_t i = 0; i < PLACE_COUNT; i++)
            if (shape->places[i] > start)
                limit = MINIMUM(limit, shape->places[i]);
        const struct rule rule = rule_at(shape, start, sizes->value, start >= unlinked);
        receive(receiver, start, limit, &rule);
    }
}

/* The last byte before the stub that signal handlers return to is looked up as their caller. */
static bool precedes_signal_return(const struct go_code *code, uint64_t limit)
{
    uint8_t bytes[CODE_WINDOW_BYTES];
    return go_code_read(code, limit, bytes, sizeof bytes) && arch_is_signal_return(bytes);
}

int go_learn(const struct go_code *code, uint64_t address, rule_receiver *receive, void *receiver)
{
    struct go_table *const table = &code->module->table;
    const uint64_t bias = code->placement->bias;
    struct go_function function;
    if (!go_function_at(table, address - bias, &function) ||
        go_value_at(table, &function, function.frame_sizes, address - bias) < 0)
        return -ENOENT;
    if (address + 1 < bias + function.limit && precedes_signal_return(code, bias + function.limit))
        function.limit--;
    const struct shape shape = read_shape(code, &function);
    for (struct go_values sizes = go_values_begin(table, &function, function.frame_sizes);
         go_values_next(&sizes);)
        if (sizes.value >= 0 && sizes.value < FRAME_BYTES_MAX)
            give_row(code, &shape, &sizes, receive, receiver);
    return 0;
}
