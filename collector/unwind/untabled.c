/* A stack is never searched for something that looks like a return address: the unused words of a
 * frame hold those of earlier calls, and a walk from one of them often reaches the root. Only the
 * code says which word it is. */
#include "collector/unwind/untabled.h"

#include "collector/unwind/code_reader.h"
#include "collector/unwind/sleeper_arch.h"
#include "collector/unwind/unwinder_rules.h"

enum {
    WORD = sizeof(uintptr_t),
    ENTRY_SEARCH_BYTES = 16 << 10,
    ENTRY_DISTANCE_MAX = 64 << 10,
    ENTRIES_MAX = 8,
    /* How far from an address its function may begin, and be named by an instruction. */
    TAKEN_ENTRY_DISTANCE_MAX = 1 << 10,
    TAKER_DISTANCE_MAX = 16 << 10,
    SMALL_CODE_BYTES = 1 << 20, /* is searched whole, since a linker may part a file's functions */
    SURE_TRIAL_FRAMES = 16,     /* are as good as the root */
    CUT_TRIAL_FRAMES_MIN = 2,   /* that a trial must get through before the copy ends */
};

struct place {
    struct unwinder *unwinder;
    const struct placement *placement;
};

static bool read_bytes(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct place *const place = context;
    return unwinder_read(place->unwinder, place->placement, address, bytes, size);
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
    return read_bytes(context, address, word, sizeof *word);
}

/* A module's code may lie in several mappings. */
static struct code_source source_of(struct place *place, uint32_t *instructions_left)
{
    const struct placement *const placement = place->placement;
    struct code_source source = {read_bytes, place, placement->start, placement->limit, NULL};
    source.instructions_left = instructions_left;
    for (uint32_t i = 0; placement->is_elf && i < placement->layout.segment_count; i++) {
        const struct segment *const segment = &placement->layout.segments[i];
        if (!segment->executable)
            continue;
        source.start = MINIMUM(source.start, placement->bias + segment->address);
        source.limit =
            MAXIMUM(source.limit, placement->bias + segment->address + segment->file_size);
    }
    return source;
}

bool untabled_follows_call(struct unwinder *unwinder, const struct placement *placement,
                           uint64_t address, uint64_t *target)
{
    uint8_t code[CALL_BYTES] = {0};
    const size_t size =
        placement->is_elf ? sizeof code : MINIMUM(sizeof code, address - placement->start);
    *target = 0;
    return unwinder_read(unwinder, placement, address - size, code + sizeof code - size, size) &&
           arch_ends_in_call(code, address, target);
}

bool untabled_contradicts(struct unwinder *unwinder, const struct placement *placement,
                          struct function_range function)
{
    uint32_t instructions_left = READ_INSTRUCTIONS_MAX;
    struct place place = {unwinder, placement};
    const struct code_source source = {read_bytes, &place, function.start, function.limit,
                                       &instructions_left};
    return arch_convention.has_decoder && code_moves_stack(&source, function.start);
}

bool untabled_only_ends(struct unwinder *unwinder, const struct placement *placement,
                        uint64_t address)
{
    uint32_t instructions_left = READ_INSTRUCTIONS_MAX;
    struct place place = {unwinder, placement};
    const struct code_source source = source_of(&place, &instructions_left);
    struct readings readings;
    code_read_to_exit(&source, address, true, &readings, NULL, NULL);
    return readings.only_ends;
}

/* Where the function's bounds are known, or the stack will be checked, a call may be passed. */
static bool proves_rule(const struct reading *reading, struct rule *rule)
{
    return reading->doubt <= DOUBT_RETURN && reading_to_rule(reading, rule);
}

struct rule untabled_proven_rule(struct unwinder *unwinder, const struct placement *placement,
                                 uint64_t next, bool interrupted, rule_receiver *receive,
                                 void *context)
{
    uint32_t instructions_left = READ_INSTRUCTIONS_MAX;
    struct place place = {unwinder, placement};
    const struct code_source source = source_of(&place, &instructions_left);
    struct readings readings;
    struct rule rule = {.kind = RULE_UNKNOWN};
    code_read_to_exit(&source, next, interrupted, &readings, receive, context);
    if (readings.count > 0)
        proves_rule(&readings.list[0], &rule);
    return rule;
}

/* The nearest address before `next` that the module's code takes, or 0. So a function with no
 * symbol is known that is only called through a pointer, as are those that call musl's main and
 * its threads' functions. */
static uint64_t find_taken_entry(struct place *place, const struct code_source *source,
                                 uint64_t next)
{
    uint8_t code[4096];
    const uint64_t reach =
        source->limit - source->start <= SMALL_CODE_BYTES ? SMALL_CODE_BYTES : TAKER_DISTANCE_MAX;
    const uint64_t limit = MINIMUM(source->limit, next + reach);
    uint64_t entry = 0;
    for (uint64_t at = next - MINIMUM(next - source->start, reach); at + PRECEDING_BYTES <= limit;
         at += sizeof code - PRECEDING_BYTES) {
        const size_t size = MINIMUM(sizeof code, limit - at);
        if (!read_bytes(place, at, code, size))
            return 0;
        for (size_t i = 0; i + PRECEDING_BYTES <= size; i++) {
            const uint64_t taken = arch_address_taken(code + i, at + i + PRECEDING_BYTES);
            if (taken < next && next - taken <= TAKEN_ENTRY_DISTANCE_MAX)
                entry = MAXIMUM(entry, taken);
        }
    }
    return entry;
}

/* For a function that never returns. One that calls with its stack as it was at its entry was not
 * itself called, so the word on top of that stack is no return address. */
static bool prove_from_entry(struct place *place, struct code_source source, uint64_t next,
                             bool interrupted, struct rule *rule)
{
    struct function_range function =
        function_symbol_find(place->unwinder, place->placement, next - !interrupted, NULL);
    if (function.start == 0 && !interrupted)
        function = (struct function_range){find_taken_entry(place, &source, next), next + 1};
    struct reading reading;
    struct rule found;
    source.start = function.start;
    source.limit = function.limit;
    if (function.start == 0 || !code_read_from_entry(&source, function.start, next, &reading) ||
        !proves_rule(&reading, &found) ||
        (!interrupted && found.base == REGISTER_SP &&
         found.frame_offset % arch_convention.stack_alignment != 0))
        return false;
    *rule = found;
    return true;
}

struct rule untabled_rule(struct unwinder *unwinder, const struct placement *placement,
                          uint64_t next, bool interrupted, rule_receiver *receive, void *context)
{
    uint32_t instructions_left = 2 * READ_INSTRUCTIONS_MAX;
    struct place place = {unwinder, placement};
    struct rule rule = {.kind = arch_convention.has_decoder ? RULE_UNTABLED : RULE_FRAME_POINTER};
    if (!arch_convention.has_decoder)
        arch_infer_rule(&(struct code){read_word, &place}, next, interrupted, &rule);
    if (!arch_convention.has_decoder || !placement->is_elf)
        return rule;
    uint8_t preceding[PRECEDING_BYTES];
    if (!interrupted && read_bytes(&place, next - sizeof preceding, preceding, sizeof preceding) &&
        arch_is_outermost_call(preceding))
        return (struct rule){.kind = RULE_ROOT};

    const struct code_source source = source_of(&place, &instructions_left);
    struct readings readings;
    uint64_t target;
    const bool is_reached =
        interrupted || untabled_follows_call(unwinder, placement, next, &target);
    code_read_to_exit(&source, next, interrupted, &readings, is_reached ? receive : NULL, context);
    const enum doubt doubt = readings.count > 0 ? readings.list[0].doubt : DOUBT_CALL;
    /* No call leads here, and the code ends the thread: it was planted as a fiber's root. */
    if (!is_reached)
        return readings.only_ends ? (struct rule){.kind = RULE_ENTRY} : rule;
    const bool is_ambiguous = readings.count > 1 && readings.list[1].doubt == doubt;
    if (doubt == DOUBT_NONE) {
        proves_rule(&readings.list[0], &rule);
    } else if ((doubt == DOUBT_CALL || is_ambiguous) &&
               prove_from_entry(&place, source, next, interrupted, &rule)) {
        if (interrupted)
            code_spread_rule(&source, next, &rule, receive, context);
    } else if (doubt == DOUBT_CALL) {
        arch_infer_rule(&(struct code){read_word, &place}, next, interrupted, &rule);
    }
    return rule;
}

/* One frame whose caller is being looked for. */
struct inquiry {
    struct place place;
    uint32_t generation;
    struct walk *walk;
    struct code_source source;
    bool is_cut;  /* a reading led beyond the end of the copy, or the walk may read no more */
    bool is_sure; /* the caller that was found last is good enough for a rule */
    bool has_passed_trial;
    /* A function may end by jumping to this one, so the call need not always be to this one. */
    bool needs_fitting_call;
    /* Runtimes put other addresses in frame records, to deoptimize or to preempt a function. */
    bool needs_no_call;
};

static const struct placement *find_code(const struct inquiry *inquiry, uint64_t address)
{
    return address_space_find(&inquiry->place.unwinder->space, address, inquiry->generation);
}

/* Whether it is the start of a compiled function, which has a frame of its own. */
static bool is_other_function(const struct inquiry *inquiry, uint64_t target)
{
    struct unwinder *const unwinder = inquiry->place.unwinder;
    const struct placement *const placement = target ? find_code(inquiry, target) : NULL;
    uint8_t code[CODE_WINDOW_BYTES];
    return placement && placement->is_elf &&
           unwinder_read(unwinder, placement, target, code, sizeof code) && !arch_is_stub(code) &&
           unwinder_tabled_function(unwinder, placement, target) == target;
}

static bool is_return_address(const struct inquiry *inquiry, uint64_t address)
{
    struct unwinder *const unwinder = inquiry->place.unwinder;
    const struct placement *const placement = find_code(inquiry, address - 1);
    uint64_t target;
    uint8_t byte;
    if (!placement)
        return false;
    if (untabled_follows_call(unwinder, placement, address, &target))
        return !inquiry->needs_fitting_call || !is_other_function(inquiry, target);
    if (inquiry->needs_no_call)
        return true;
    if (!placement->is_elf)
        return !unwinder_read(unwinder, placement, address, &byte, 1); /* it has gone */
    const uint8_t kind = unwinder_rule(unwinder, placement, address - 1, false).kind;
    return kind == RULE_SIGNAL || kind == RULE_ENTRY;
}

/* Walks on from a caller, believing each further frame at the first look. */
static bool passes_trial(struct inquiry *inquiry, const struct cursor *caller)
{
    struct unwinder *const unwinder = inquiry->place.unwinder;
    uint64_t addresses[STACK_FRAMES_MAX];
    struct walk trial = {*caller, inquiry->walk->stack, addresses, .is_verified = true,
                         .is_trial = true};
    int end = WALK_ON;
    while (end == WALK_ON) {
        const uint64_t address = cursor_address(&trial.cursor);
        const struct placement *const placement = find_code(inquiry, address);
        if (!placement)
            return false;
        const struct rule rule =
            unwinder_rule(unwinder, placement, address, trial.cursor.interrupted);
        trial.stack->ran_out = false;
        end = unwinder_step(unwinder, placement, &rule, inquiry->generation, &trial);
    }
    const bool is_whole = end == WALK_ROOT || end == MARKER_TRUNCATED || end == MARKER_OTHER_STACK;
    inquiry->is_sure = is_whole || (trial.stack->ran_out && trial.count >= SURE_TRIAL_FRAMES);
    inquiry->has_passed_trial |= inquiry->is_sure;
    inquiry->is_cut |= trial.stack->ran_out;
    return is_whole || (trial.stack->ran_out && trial.count > CUT_TRIAL_FRAMES_MIN);
}

/* The code of a module is what the thread ran, but generated code may have been replaced since. */
static bool is_borne_out(struct inquiry *inquiry, const struct cursor *caller, bool is_guess)
{
    return is_return_address(inquiry, caller->registers.values[REGISTER_PC]) &&
           (inquiry->walk->is_verified || (!is_guess && inquiry->place.placement->is_elf) ||
            passes_trial(inquiry, caller));
}

static bool ends_at_frame_record(const struct cursor *frame, const struct cursor *caller)
{
    return caller->registers.values[REGISTER_SP] ==
           frame->registers.values[REGISTER_FP] + 2 * (uint64_t)WORD;
}

static bool try_reading(struct inquiry *inquiry, const struct reading *reading,
                        struct cursor *caller)
{
    struct stack_view *const stack = inquiry->walk->stack;
    *caller = inquiry->walk->cursor;
    stack->ran_out = false;
    if (!reading_follow(reading, stack, caller)) {
        inquiry->is_cut |= stack->ran_out && reading->doubt <= DOUBT_RETURN;
        return false;
    }
    /* Where the frame pointer says the same, the rest of the stack need not be whole. */
    if (reading->doubt == DOUBT_RETURN && ends_at_frame_record(&inquiry->walk->cursor, caller) &&
        is_return_address(inquiry, caller->registers.values[REGISTER_PC]))
        return inquiry->is_sure = true;
    return is_borne_out(inquiry, caller, reading->doubt != DOUBT_NONE);
}

static void receive_rule(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    const struct place *const place = context;
    const uint8_t known = rule_cache_find(place->unwinder->space.rules.cache, limit - 1)->kind;
    if (known == RULE_UNKNOWN || known == RULE_UNTABLED)
        unwinder_teach(place->unwinder, place->placement, start, limit, rule);
}

static void teach(struct inquiry *inquiry, const struct rule *rule)
{
    const struct cursor *const cursor = &inquiry->walk->cursor;
    const uint64_t address = cursor_address(cursor);
    const bool is_sure =
        inquiry->is_sure || (inquiry->walk->is_verified && !inquiry->walk->is_trial);
    if (!is_sure || !inquiry->place.placement->is_elf)
        return;
    receive_rule(&inquiry->place, address, address + 1, rule);
    if (cursor->interrupted && rule->kind == RULE_FRAME)
        code_spread_rule(&inquiry->source, address, rule, receive_rule, &inquiry->place);
}

/* Of readings with equal doubt, just one may hold. Returns it, or null. */
static const struct reading *choose_reading(struct inquiry *inquiry,
                                            const struct readings *readings, enum doubt doubt,
                                            struct cursor *caller)
{
    const struct reading *chosen = NULL;
    bool is_sure = false;
    for (const struct reading *each = readings->list; each < readings->list + readings->count;
         each++) {
        struct cursor other;
        if (each->doubt != doubt || !try_reading(inquiry, each, &other))
            continue;
        if (chosen && other.registers.values[REGISTER_SP] != caller->registers.values[REGISTER_SP])
            return NULL;
        if (chosen)
            continue;
        chosen = each;
        *caller = other;
        is_sure = inquiry->is_sure;
    }
    inquiry->is_sure = is_sure;
    return chosen;
}

/* A direct call on the stack names a function's entry. It is this frame's if the code from there
 * comes to this address, with a frame that ends at that very word. */
static bool find_entry(struct inquiry *inquiry, struct reading *reading, struct cursor *caller)
{
    const uint64_t *const values = inquiry->walk->cursor.registers.values;
    uint64_t word, target;
    for (uint64_t offset = 0, entries = 0;
         offset < ENTRY_SEARCH_BYTES && entries < ENTRIES_MAX &&
         stack_view_read(inquiry->walk->stack, values[REGISTER_SP] + offset, &word);
         offset += WORD) {
        const struct placement *const placement = find_code(inquiry, word - 1);
        if (!placement ||
            !untabled_follows_call(inquiry->place.unwinder, placement, word, &target) ||
            values[REGISTER_PC] - target > ENTRY_DISTANCE_MAX || is_other_function(inquiry, target))
            continue;
        entries++;
        if (code_read_from_entry(&inquiry->source, target, values[REGISTER_PC], reading) &&
            try_reading(inquiry, reading, caller) &&
            caller->registers.values[REGISTER_SP] == values[REGISTER_SP] + offset + WORD)
            return true;
    }
    return false;
}

static const struct rule by_frame_pointer = {.kind = RULE_FRAME_POINTER};

static int step_by_rule(const struct inquiry *inquiry, const struct rule *rule,
                        struct cursor *caller)
{
    uint64_t address;
    struct walk step = {inquiry->walk->cursor, inquiry->walk->stack, .addresses = &address};
    const int end = walker_step(&step, rule);
    *caller = step.cursor;
    return end;
}

/* In a prologue or a stub, the next few bytes may show what no path does. */
static bool step_by_inference(struct inquiry *inquiry, struct cursor *caller)
{
    const struct cursor *const cursor = &inquiry->walk->cursor;
    struct rule rule;
    return arch_infer_rule(&(struct code){read_word, &inquiry->place},
                           cursor->registers.values[REGISTER_PC], cursor->interrupted, &rule) &&
           step_by_rule(inquiry, &rule, caller) == WALK_ON && is_borne_out(inquiry, caller, true);
}

static bool goes_by_frame_pointer(const struct inquiry *inquiry, struct cursor *caller)
{
    return step_by_rule(inquiry, &by_frame_pointer, caller) == WALK_ON &&
           is_return_address(inquiry, caller->registers.values[REGISTER_PC]);
}

/* A fiber's first function may be called by a few instructions that then trap, with no frame
 * pointer or return address of their own. */
static bool is_fiber_root(const struct inquiry *inquiry, const struct readings *readings)
{
    const struct cursor *const cursor = &inquiry->walk->cursor;
    uint64_t word = 0;
    stack_view_read(inquiry->walk->stack, cursor->registers.values[REGISTER_SP], &word);
    return readings->only_ends && cursor->root == 0 && !cursor->interrupted && !cursor->guessed &&
           cursor->registers.values[REGISTER_FP] == 0 && !find_code(inquiry, word - 1);
}

static bool find_by_reading(struct inquiry *inquiry, struct readings *readings,
                            struct cursor *caller)
{
    const struct cursor *const cursor = &inquiry->walk->cursor;
    struct reading from_entry;
    struct rule rule;
    code_read_to_exit(&inquiry->source, cursor->registers.values[REGISTER_PC], cursor->interrupted,
                      readings, NULL, NULL);
    inquiry->needs_fitting_call = false;
    const struct reading *reading = choose_reading(inquiry, readings, DOUBT_NONE, caller);
    if (!reading)
        reading = choose_reading(inquiry, readings, DOUBT_RETURN, caller);
    if (!reading)
        reading = choose_reading(inquiry, readings, DOUBT_JUMP, caller);
    inquiry->needs_fitting_call = true;
    if (!reading)
        reading = choose_reading(inquiry, readings, DOUBT_JUMP, caller);
    if (!reading && find_entry(inquiry, &from_entry, caller))
        reading = &from_entry;
    if (!reading)
        reading = choose_reading(inquiry, readings, DOUBT_CALL, caller);
    if (reading && reading_to_rule(reading, &rule))
        teach(inquiry, &rule);
    return reading || step_by_inference(inquiry, caller);
}

static int find_by_frame_pointer(struct inquiry *inquiry, const struct readings *readings,
                                 struct cursor *caller)
{
    const int end = step_by_rule(inquiry, &by_frame_pointer, caller);
    inquiry->needs_no_call = true;
    if (end == WALK_ROOT || (end == WALK_ON && is_borne_out(inquiry, caller, true))) {
        inquiry->is_sure |= end == WALK_ROOT;
        teach(inquiry, &by_frame_pointer);
        return end;
    }
    return is_fiber_root(inquiry, readings) ? WALK_ROOT : MARKER_NO_UNWIND_INFO;
}

static int find_in_module(struct inquiry *inquiry, struct cursor *caller)
{
    struct readings readings;
    if (find_by_reading(inquiry, &readings, caller))
        return WALK_ON;
    if (*inquiry->source.instructions_left > 0)
        return find_by_frame_pointer(inquiry, &readings, caller);
    /* The code was left unread, so the frame pointer may well be an outer frame's. */
    inquiry->is_cut = true;
    return MARKER_NO_UNWIND_INFO;
}

static bool find_in_kept_code(struct inquiry *inquiry, struct cursor *caller)
{
    struct unwinder *const unwinder = inquiry->place.unwinder;
    struct readings readings;
    if (unwinder->reads_kept_code || unwinder->space.kept_code.blocks.size == 0)
        return false;
    unwinder->reads_kept_code = true;
    const bool found = find_by_reading(inquiry, &readings, caller);
    unwinder->reads_kept_code = false;
    return found;
}

/* In code that keeps no frame pointer, the register may still be an outer frame's, and following
 * it would leave callers out. So it is not tried for code that has gone or been replaced. */
static int read_generated(struct inquiry *inquiry, struct cursor *caller)
{
    struct unwinder *const unwinder = inquiry->place.unwinder;
    struct address_space *const space = &unwinder->space;
    const struct placement *const placement = inquiry->place.placement;
    const uint64_t address = inquiry->walk->cursor.registers.values[REGISTER_PC];
    const bool is_trusted = address_space_trusts_frame_pointers(space);
    /* The copy is cheaper to read than the process. */
    const bool is_kept = kept_code_is_current(&space->kept_code, space->memory, address);
    if (is_kept && find_in_kept_code(inquiry, caller))
        return WALK_ON;
    struct readings readings;
    if (find_by_reading(inquiry, &readings, caller)) {
        if (!is_trusted && !unwinder->reads_kept_code)
            kept_code_update(&space->kept_code, space->memory, address, placement->start,
                             placement->limit);
        return WALK_ON;
    }
    if (!is_kept && find_in_kept_code(inquiry, caller))
        return WALK_ON;

    uint8_t byte;
    const bool has_gone = !read_bytes(&inquiry->place, address, &byte, 1);
    const bool is_replaced = readings.count > 0 && readings.list[0].doubt <= DOUBT_RETURN &&
                             readings.list[0].frame.base == REGISTER_SP;
    /* It is often entered by a function that ends by jumping to it. */
    inquiry->needs_fitting_call = false;
    return is_trusted || !(has_gone || is_replaced)
               ? find_by_frame_pointer(inquiry, &readings, caller)
               : MARKER_NO_UNWIND_INFO;
}

/* Code that has shown that it keeps frame pointers is not read, but for a leaf. */
static int find_in_generated(struct inquiry *inquiry, struct cursor *caller)
{
    struct address_space *const space = &inquiry->place.unwinder->space;
    const struct cursor *const cursor = &inquiry->walk->cursor;
    if (address_space_trusts_frame_pointers(space) && !cursor->interrupted &&
        goes_by_frame_pointer(inquiry, caller))
        return WALK_ON;
    const int end = read_generated(inquiry, caller);
    address_space_judge_frame_pointers(space,
                                       end == WALK_ON && ends_at_frame_record(cursor, caller));
    return end;
}

int untabled_step(struct unwinder *unwinder, const struct placement *placement, uint32_t generation,
                  struct walk *walk)
{
    struct inquiry inquiry = {{unwinder, placement}, generation, .walk = walk};
    inquiry.source = source_of(&inquiry.place, &unwinder->instructions_left);
    struct cursor caller;
    const int end = placement->is_elf ? find_in_module(&inquiry, &caller)
                                      : find_in_generated(&inquiry, &caller);
    walk->stack->ran_out = inquiry.is_cut;
    if (end != WALK_ON)
        return end;
    walk->cursor = caller;
    if (!walk->is_verified && inquiry.is_sure && inquiry.has_passed_trial) {
        walk->is_verified = true;
        unwinder_begin_walk(unwinder); /* the trial may have used all that a walk may read */
    }
    return WALK_ON;
}
