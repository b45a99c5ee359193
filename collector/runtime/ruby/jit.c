/* The JIT exports nothing, and Rust orders its structures' members as it likes. But in each version
 * a variable points to one that has a region's start, and in the next word its size. */
#include "collector/runtime/ruby/jit.h"

#include "collector/unwind/untabled.h"

enum {
    WORD = sizeof(uint64_t),
    CHUNK_WORDS = 512,
    DATA_BYTES_MAX = 1 << 20,
    POINTERS_MAX = 8192,
    CANDIDATES_MAX = 64,
    STRUCTURE_WORDS = 12,
    SIZE_UNIT = 1 << 20,
    SAVED_WORDS = 3, /* by the JIT's entry; the last is REGISTER_EXTRA */
    FRAME_WORDS_MAX = 24,
};

/* The JIT's code cannot be run while it is being written, and is then in no placement. */
static bool has_only_generated_code(const struct address_space *space, uint64_t sampled,
                                    struct pprofd_range range)
{
    const struct placement *const placements = space->placements.data;
    bool any = sampled - range.start < range.size;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        if (placements[i].limit <= range.start || placements[i].start >= range.start + range.size)
            continue;
        if (placements[i].inode != 0 || placements[i].is_elf)
            return false;
        any = true;
    }
    return any;
}

struct search {
    struct ruby_reader reader;
    const struct address_space *space;
    uint64_t sampled;
    struct ruby_jit *jit;
    int pointers;
    int candidates;
};

static void try_structure(struct search *search, uint64_t address)
{
    struct ruby_jit *const jit = search->jit;
    uint64_t words[STRUCTURE_WORDS];
    if (!ruby_may_be_address(address) || search->pointers++ >= POINTERS_MAX ||
        !ruby_read(search->reader, address, words, sizeof words))
        return;
    for (size_t i = 0; i + 1 < STRUCTURE_WORDS; i++) {
        const struct pprofd_range region = {(uintptr_t)words[i], (uint32_t)words[i + 1]};
        if (ruby_may_be_address(words[i]) && region.start % PAGE_BYTES_MIN == 0 &&
            region.size != 0 && region.size % SIZE_UNIT == 0 &&
            !ruby_jit_holds(jit, region.start) && search->candidates++ < CANDIDATES_MAX &&
            has_only_generated_code(search->space, search->sampled, region))
            jit->regions[jit->regions[0].size != 0] = region;
    }
}

void ruby_find_jit(struct ruby_reader reader, struct pprofd_range data,
                   const struct address_space *space, uint64_t sampled, struct ruby_jit *jit)
{
    const uint64_t limit = (data.start + data.size) / WORD * WORD;
    const uint64_t start = limit - MINIMUM(data.size, DATA_BYTES_MAX) / WORD * WORD;
    struct search search = {.reader = reader, .space = space, .sampled = sampled, .jit = jit};
    uint64_t words[CHUNK_WORDS];
    for (uint64_t at = start; at < limit; at += sizeof words) {
        const size_t count = MINIMUM((limit - at) / WORD, CHUNK_WORDS);
        if (!ruby_read(reader, at, words, count * WORD))
            return;
        for (size_t i = 0; i < count; i++)
            try_structure(&search, words[i]);
    }
}

bool ruby_jit_holds(const struct ruby_jit *jit, uint64_t address)
{
    return address - jit->regions[0].start < jit->regions[0].size ||
           address - jit->regions[1].start < jit->regions[1].size;
}

/* Ruby calls the code through a pointer. */
static bool returns_to_ruby(struct unwinder *unwinder, uint64_t variable, uint64_t address)
{
    const struct placement *const code =
        address_space_find(&unwinder->space, address, unwinder->space.generation);
    uint64_t target;
    return code && code->is_elf && variable - code->bias < code->layout.limit &&
           untabled_follows_call(unwinder, code, address, &target) && target == 0;
}

/* All the methods of one entry share a native frame, which holds nothing but registers: those that
 * the entry saved, and around a call a few more. A frame pointer is among them only by request. */
enum pprofd_trace_result ruby_jit_step(struct unwinder *unwinder, uint64_t variable,
                                       struct pprofd_trace *trace)
{
    struct pprofd_registers *const registers = trace->registers;
    for (uintptr_t i = 0, caller; i < FRAME_WORDS_MAX; i++) {
        const uintptr_t slot = registers->sp + i * WORD;
        if (trace->read_stack(trace, slot, &caller) < 0)
            break;
        if (!returns_to_ruby(unwinder, variable, caller))
            continue;
        uintptr_t saved;
        const bool has_pointer = registers->fp == slot - WORD;
        const uintptr_t words = SAVED_WORDS + (has_pointer ? 2 : 0);
        if (i >= words && trace->read_stack(trace, slot - words * WORD, &saved) == 0)
            registers->general[REGISTER_EXTRA] = saved;
        if (has_pointer && trace->read_stack(trace, registers->fp, &saved) == 0)
            registers->fp = saved;
        registers->pc = caller;
        registers->sp = slot + WORD;
        return PPROFD_TRACE_SUCCESS;
    }
    return PPROFD_TRACE_EMPTY;
}
