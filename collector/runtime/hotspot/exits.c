#include "collector/runtime/hotspot/jvm.h"
#include "collector/runtime/hotspot/scopes.h"
#include "collector/unwind/sleeper_arch.h"

enum { WORD = sizeof(uint64_t), START_PROBES_MAX = 16 };

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)

struct reader {
    struct jvm *jvm;
    struct pprofd_trace *trace;
    const struct blob_header *blob;
    int instructions_left;
    struct frame_exit best;
};

/* For when the return address is `offset` bytes above the stack pointer. */
static struct frame_exit exit_at(const struct code_state *state, enum exit_kind kind,
                                 int32_t offset)
{
    const struct code_value *const registers = state->registers;
    const struct code_value slot = code_value_plus(registers[REGISTER_SP], offset);
    return (struct frame_exit){kind,
                               .top = code_state_load(state, slot),
                               .sp = code_value_plus(slot, WORD),
                               .fp = offset > 0
                                         ? code_state_load(state, code_value_plus(slot, -WORD))
                                         : registers[REGISTER_FP],
                               .target = code_value_of(BASE_UNKNOWN),
                               .rdx = registers[RDX],
                               .rbx = registers[RBX],
                               .r13 = registers[R13]};
}

struct frame_exit exits_by_frame_size(uint32_t frame_bytes)
{
    struct code_state state;
    code_state_begin(&state);
    return exit_at(&state, EXIT_RETURN, (int32_t)frame_bytes - WORD);
}

bool exits_follows_call(struct pprofd_trace *trace, uint64_t pc)
{
    uint8_t code[CALL_BYTES];
    uint64_t target;
    return trace->read(trace, pc - sizeof code, code, sizeof code) == 0 &&
           arch_ends_in_call(code, pc, &target);
}

static void offer(struct reader *reader, struct frame_exit found)
{
    if (found.kind > reader->best.kind)
        reader->best = found;
}

/* Whether no path has begun there yet. */
static bool is_new_start(const struct reader *reader, uint64_t address)
{
    uint32_t *const starts = reader->jvm->exit_search.starts;
    const uint32_t key = (uint32_t)(address - reader->blob->code) + 1;
    for (uint64_t i = 0, hash = hash_word(key); i < START_PROBES_MAX; i++) {
        uint32_t *const slot = &starts[(hash + i) % EXIT_STARTS_MAX];
        if (*slot == key)
            break;
        if (*slot == 0) {
            *slot = key;
            return true;
        }
    }
    return false;
}

static void go_to(struct reader *reader, const struct code_state *state, uint64_t address)
{
    struct exit_search *const search = &reader->jvm->exit_search;
    if (address < reader->blob->code || address >= reader->blob->code_end)
        offer(reader, exit_at(state, EXIT_JUMP, 0));
    else if (search->count < EXIT_PATHS_MAX && is_new_start(reader, address))
        search->paths[(search->first + search->count++) % EXIT_PATHS_MAX] =
            (struct exit_path){address, *state};
}

static void take_computed_jump(struct reader *reader, const struct code_state *state,
                               const uint8_t *code)
{
    static const uint8_t low_registers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    const bool has_prefix = code[0] >> 4 == 4;
    const uint8_t operand = code[has_prefix + 1];
    struct frame_exit found = exit_at(state, EXIT_COMPUTED_JUMP, 0);
    if (operand >> 6 == 3)
        found.target = state->registers[has_prefix && code[0] & 1 ? 8 + operand % 8
                                                                  : low_registers[operand % 8]];
    offer(reader, found);
}

static bool take_interpreter_exit(struct reader *reader, const struct code_state *state,
                                  const uint8_t *code)
{
    /* mov %rsp, %rbp; push %r13 */
    if (STARTS_WITH(code, "\x48\x8b\xec\x41\x55")) {
        offer(reader, exit_at(state, EXIT_ENTRY, WORD));
        return true;
    }
    /* leave; or jmp *(%r10, %rbx, 8), to the next bytecode */
    if (!(STARTS_WITH(code, "\xc9") || STARTS_WITH(code, "\x41\xff\x24\xda")) ||
        !code_value_equal(state->registers[REGISTER_FP], code_value_of(REGISTER_FP)))
        return false;
    offer(reader, exit_at(state, EXIT_INTERPRETED, 0));
    return true;
}

/* A call with no scope is to a leaf, which returns. Compiled code may push registers for one. */
static void take_call(struct reader *reader, const struct exit_path *path)
{
    const struct blob_header *const blob = reader->blob;
    if (blob->kind == BLOB_COMPILED &&
        scopes_find_pc(reader->jvm, blob, path->address).pc == path->address)
        offer(reader, exit_at(&path->state, EXIT_RETURN, (int32_t)blob->frame_bytes - WORD));
    else
        go_to(reader, &path->state, path->address);
}

/* Returns whether the path goes on to the next instruction. */
static bool advance(struct reader *reader, struct exit_path *path)
{
    uint8_t code[INSTRUCTION_WINDOW_BYTES] = {0};
    struct instruction instruction;
    if (path->address >= reader->blob->code_end ||
        reader->trace->read(reader->trace, path->address, code,
                            MINIMUM(sizeof code, reader->blob->code_end - path->address)) < 0 ||
        !arch_decode(code, path->address, &instruction) ||
        (reader->blob->kind == BLOB_INTERPRETER &&
         take_interpreter_exit(reader, &path->state, code)))
        return false;
    code_state_apply(&path->state, &instruction);
    path->address += instruction.length;
    if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP)
        go_to(reader, &path->state, instruction.target);
    else if (instruction.flow == FLOW_CALL)
        take_call(reader, path);
    else if (instruction.flow == FLOW_COMPUTED_JUMP)
        take_computed_jump(reader, &path->state, code);
    else if (instruction.flow == FLOW_LEAVE)
        offer(reader, exit_at(&path->state, EXIT_RETURN, 0));
    return instruction.flow <= FLOW_BRANCH;
}

struct frame_exit exits_find(struct jvm *jvm, struct pprofd_trace *trace,
                             const struct blob_header *blob, uint64_t pc)
{
    struct exit_search *const search = &jvm->exit_search;
    struct reader reader = {jvm, trace, blob, .instructions_left = EXIT_INSTRUCTIONS_MAX};
    const enum exit_kind enough = blob->kind == BLOB_INTERPRETER ? EXIT_ENTRY : EXIT_RETURN;
    struct exit_path path;
    search->first = search->count = 0;
    memset(search->starts, 0, sizeof search->starts);
    code_state_begin(&path.state);
    go_to(&reader, &path.state, pc);
    while (search->count > 0 && reader.best.kind < enough) {
        path = search->paths[search->first++ % EXIT_PATHS_MAX];
        search->count--;
        while (reader.instructions_left-- > 0 && advance(&reader, &path))
            continue;
    }
    search->instructions += (uint64_t)(EXIT_INSTRUCTIONS_MAX - reader.instructions_left);
    return reader.best;
}
