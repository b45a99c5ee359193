#include "collector/runtime/luajit/interpreter.h"

#include <errno.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    CODE_BYTES_MIN = 12 << 10,
    CODE_BYTES_MAX = 24 << 10,
    TAIL_BYTES = 2048, /* the exit handler is within them */
    FUNCTIONS_MAX = 1 << 21,
    IDIOM_STEPS_MAX = 6,
};

#define BYTES(text) text, sizeof(text) - 1

/* push %r13, %r12, %r11, %r10, %r9, %r8, %rdi, %rsi, %rbp; lea 88(%rsp), %rbp */
#define EXIT_BEGINS                                                                                \
    "\x41\x55\x41\x54\x41\x53\x41\x52\x41\x51\x41\x50\x57\x56\x55\x48\x8d\x6c\x24\x58"
/* mov 80(%rbp), %rcx; and $-4, %rcx: a state's frame, where references have 64 bits */
#define EXIT_FINDS_FRAME "\x48\x8b\x4d\x50\x48\x83\xe1\xfc"
/* mov (%rcx), %r12; mov %rcx, %rsp */
#define EXIT_ENDS "\x4c\x8b\x21\x48\x89\xcc"
/* movabs $INT64_MAX, %rax: the first of the subroutines that follow, none of which has a frame */
#define SUBROUTINES_BEGIN "\x48\xb8\xff\xff\xff\xff\xff\xff\xff\x7f"
/* push %rbx, %r15, %r14; sub $40, %rsp */
#define SAVES_REGISTERS "\x53\x41\x57\x41\x56\x48\x83\xec\x28"

/* Instructions in which the frame is not the usual one. */
static const struct idiom {
    const char *bytes;
    size_t size;
    struct {
        uint8_t offset; /* from here to the next step, or the end */
        uint8_t frame_bytes;
    } steps[IDIOM_STEPS_MAX];
} idioms[] = {
    {BYTES(SAVES_REGISTERS), {{0, 16}, {1, 24}, {3, 32}, {5, 40}}},
    {BYTES("\x55\x53\x41\x57\x41\x56"), {{0, 8}, {1, 16}, {2, 24}, {4, 32}}},
    /* add $40, %rsp; pop %r14, %r15, %rbx, %rbp; ret */
    {BYTES("\x48\x83\xc4\x28\x41\x5e\x41\x5f\x5b\x5d\xc3"),
     {{0, 80}, {4, 40}, {6, 32}, {8, 24}, {9, 16}, {10, 8}}},
    /* sub $16, %rsp; mov %r12, 16(%rsp); mov %r13, 8(%rsp); jmp *%rax, to a trace */
    {BYTES("\x48\x83\xec\x10\x4c\x89\x64\x24\x10\x4c\x89\x6c\x24\x08\xff\xe0"), {{0, 80}, {4, 96}}},
};

/* The offset of the first match from `from` on, or else `size`. */
static size_t find(const uint8_t *code, size_t size, size_t from, const char *bytes, size_t length)
{
    const uint8_t *const found =
        from < size ? memmem(code + from, size - from, bytes, length) : NULL;
    return found ? (size_t)(found - code) : size;
}

static bool has_its_size(uint64_t size)
{
    return size >= CODE_BYTES_MIN && size <= CODE_BYTES_MAX;
}

bool luajit_interpreter_is(struct unwinder *unwinder, const struct placement *placement,
                           struct function_range function, struct luajit_interpreter *interpreter)
{
    uint8_t code[CODE_BYTES_MAX];
    const size_t size = function.limit - function.start;
    if (!has_its_size(size) ||
        !unwinder_read(unwinder, placement, function.limit - TAIL_BYTES, code, TAIL_BYTES) ||
        find(code, TAIL_BYTES, 0, BYTES(EXIT_BEGINS)) == TAIL_BYTES ||
        !unwinder_read(unwinder, placement, function.start, code, size))
        return false;
    const size_t begins = find(code, size, size - TAIL_BYTES, BYTES(EXIT_BEGINS));
    const size_t ends = find(code, size, begins, BYTES(EXIT_ENDS));
    *interpreter = (struct luajit_interpreter){
        .code = function,
        .exit = {function.start + begins, function.start + ends + strlen(EXIT_ENDS)},
        .is_supported = ends < size && find(code, size, begins, BYTES(EXIT_FINDS_FRAME)) < ends &&
                        find(code, size, 0, BYTES(SAVES_REGISTERS)) < begins};
    return true;
}

uint64_t luajit_interpreter_find(struct unwinder *unwinder, const struct placement *placement)
{
    struct luajit_interpreter interpreter;
    struct function_range function;
    for (uint32_t i = 0;
         i < FUNCTIONS_MAX && function_range_by_index(unwinder, placement, i, &function); i++)
        if (luajit_interpreter_is(unwinder, placement, function, &interpreter))
            return function.start;
    return 0;
}

static void mark_idiom(const uint8_t *code, size_t size, const struct idiom *idiom,
                       uint8_t *frame_bytes)
{
    for (size_t at = 0; (at = find(code, size, at, idiom->bytes, idiom->size)) < size; at++)
        for (size_t i = 0; i < IDIOM_STEPS_MAX && idiom->steps[i].frame_bytes; i++)
            memset(frame_bytes + at + idiom->steps[i].offset, idiom->steps[i].frame_bytes,
                   idiom->size - idiom->steps[i].offset);
}

static struct rule rule_for(int32_t frame_bytes)
{
    return (struct rule){.kind = RULE_FRAME,
                         .base = REGISTER_SP,
                         .frame_offset = frame_bytes,
                         .return_offset = -WORD,
                         .fp_offset = frame_bytes >= 2 * WORD ? -2 * WORD : SAVED_UNCHANGED,
                         .extra_offset = frame_bytes >= 3 * WORD ? -3 * WORD : SAVED_UNCHANGED};
}

int luajit_interpreter_learn(struct unwinder *unwinder, const struct placement *placement,
                             const struct luajit_interpreter *interpreter, rule_receiver *receive,
                             void *receiver)
{
    uint8_t code[CODE_BYTES_MAX], frame_bytes[CODE_BYTES_MAX];
    const uint64_t start = interpreter->code.start;
    const size_t size = interpreter->code.limit - start;
    const size_t exit_start = interpreter->exit.start - start;
    const size_t exit_limit = interpreter->exit.limit - start;
    if (!interpreter->is_supported || !unwinder_read(unwinder, placement, start, code, size))
        return -ENOENT;
    const size_t subroutines = find(code, size, exit_limit, BYTES(SUBROUTINES_BEGIN));
    memset(frame_bytes, LUAJIT_FRAME_BYTES, size);
    memset(frame_bytes + exit_start, 0, exit_limit - exit_start);
    memset(frame_bytes + subroutines, WORD,
           find(code, size, subroutines, BYTES(SAVES_REGISTERS)) - subroutines);
    for (size_t i = 0; i < COUNT_OF(idioms); i++)
        mark_idiom(code, size, &idioms[i], frame_bytes);

    for (size_t first = 0, limit = 1; first < size; first = limit++) {
        while (limit < size && frame_bytes[limit] == frame_bytes[first])
            limit++;
        const struct rule rule = rule_for(frame_bytes[first]);
        if (frame_bytes[first] > 0)
            receive(receiver, start + first, start + limit, &rule);
    }
    return 0;
}
