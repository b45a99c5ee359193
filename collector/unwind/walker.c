/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/unwind/walker.h"

/* The dynamic linker's entry has no table; it is this near the main thread's root. */
enum { ROOT_SLACK_BYTES = 64 };

enum { WORD = sizeof(uintptr_t) };

typedef uintptr_t unaligned_word __attribute__((aligned(1), may_alias));

/* A live stack has its compiler's red zones in it, and its other frames' owners write to it. */
#define READS_ANY_STACK __attribute__((no_sanitize("address", "thread")))

static inline bool holds(const struct stack_view *view, uint64_t address)
{
    return view->size >= WORD && address - view->start <= view->size - WORD;
}

static bool check_page(struct stack_view *view, uint64_t address)
{
    if (address / PAGE_BYTES_MIN == view->readable_page)
        return true;
    if (!view->can_read(view, address))
        return false;
    view->readable_page = address / PAGE_BYTES_MIN;
    return true;
}

static bool check_word(struct stack_view *view, uint64_t address)
{
    return !view->can_read || (check_page(view, address) && check_page(view, address + WORD - 1));
}

READS_ANY_STACK bool stack_view_read(struct stack_view *view, uint64_t address, uint64_t *word)
{
    if (!holds(view, address) && !(view->move && view->move(view, address) && holds(view, address)))
        return false;
    if (!check_word(view, address))
        return false;
    *word = *(const unaligned_word *)(view->bytes + (address - view->start));
    return true;
}

static void restore(struct stack_view *stack, uint64_t frame, int32_t offset, uint64_t *value)
{
    if (offset == SAVED_NOWHERE ||
        (offset != SAVED_UNCHANGED && !stack_view_read(stack, frame + (uint64_t)offset, value)))
        *value = 0;
}

static int step_by_table(struct walk *walk, const struct rule *rule)
{
    struct cursor *const cursor = &walk->cursor;
    uint64_t *const values = cursor->registers.values;
    const uint64_t frame = values[rule->base] + (uint64_t)rule->frame_offset;
    uint64_t caller = values[REGISTER_LINK];
    if (rule->return_offset != SAVED_UNCHANGED) {
        if (frame == values[REGISTER_SP])
            return MARKER_BAD_UNWIND_INFO;
        if (!stack_view_read(walk->stack, frame + (uint64_t)rule->return_offset, &caller))
            return MARKER_UNREADABLE_STACK;
    } else if (!cursor->interrupted) {
        return MARKER_BAD_UNWIND_INFO;
    }
    restore(walk->stack, frame, rule->fp_offset, &values[REGISTER_FP]);
    restore(walk->stack, frame, rule->extra_offset, &values[REGISTER_EXTRA]);
    values[REGISTER_SP] = frame;
    values[REGISTER_PC] = arch_code_address(caller);
    cursor->interrupted = cursor->guessed = false;
    /* Coroutine libraries end a stack with a null address. A thread's own ends by its table, so
     * there the table is wrong, and the gatherer, which finds no code at 0, may mend it. */
    return caller == 0 && cursor->root == 0 ? WALK_ROOT : WALK_ON;
}

static int step_over_injected_call(struct walk *walk, const struct rule *rule)
{
    const int end = step_by_table(walk, rule);
    walk->cursor.interrupted |= end == WALK_ON;
    return end;
}

static bool find_by_depth(struct stack_view *stack, uint64_t slot, uint64_t *place)
{
    uint64_t depth, bounds, start, limit;
    if (!stack_view_read(stack, slot, &depth) || !stack_view_read(stack, slot + WORD, &bounds) ||
        !stack_view_read(stack, bounds, &start) || !stack_view_read(stack, bounds + WORD, &limit) ||
        depth > limit - start)
        return false;
    *place = limit - depth;
    return true;
}

/* If it fails, the cursor is as it was. */
static int step_to_other_stack(struct walk *walk, const struct rule *rule)
{
    uint64_t *const values = walk->cursor.registers.values;
    uint64_t base = values[rule->base], caller;
    walk->stack->by_table = false;
    if (rule->kind == RULE_SWITCH_BY_DEPTH &&
        !find_by_depth(walk->stack, base + (uint64_t)rule->extra_offset, &base))
        return MARKER_OTHER_STACK;
    const uint64_t frame = base + (uint64_t)rule->frame_offset;
    if (!stack_view_read(walk->stack, frame + (uint64_t)rule->return_offset, &caller) ||
        caller == 0)
        return MARKER_OTHER_STACK;
    restore(walk->stack, frame, rule->fp_offset, &values[REGISTER_FP]);
    values[REGISTER_SP] = frame;
    values[REGISTER_PC] = arch_code_address(caller);
    values[REGISTER_EXTRA] = 0;
    walk->cursor.interrupted = walk->cursor.guessed = false;
    return WALK_ON;
}

static int step_by_frame_pointer(struct walk *walk)
{
    struct cursor *const cursor = &walk->cursor;
    uint64_t *const values = cursor->registers.values;
    const uint64_t record = values[REGISTER_FP];
    if (cursor->root && cursor->root - values[REGISTER_SP] <= ROOT_SLACK_BYTES)
        return WALK_ROOT;
    uint64_t caller;
    if (!HAS_FRAME_RECORDS || record < values[REGISTER_SP] || record % WORD != 0 ||
        !stack_view_read(walk->stack, record + WORD, &caller) || caller == 0 ||
        !stack_view_read(walk->stack, record, &values[REGISTER_FP]))
        return MARKER_NO_UNWIND_INFO;
    values[REGISTER_SP] = record + 2 * (uint64_t)WORD;
    values[REGISTER_PC] = arch_code_address(caller);
    values[REGISTER_EXTRA] = 0;
    cursor->interrupted = false;
    cursor->guessed = true;
    return WALK_ON;
}

static int step_by_link_register(struct cursor *cursor)
{
    uint64_t *const values = cursor->registers.values;
    if (!cursor->interrupted || values[REGISTER_LINK] == 0)
        return MARKER_NO_UNWIND_INFO;
    values[REGISTER_PC] = arch_code_address(values[REGISTER_LINK]);
    cursor->interrupted = false;
    cursor->guessed = true;
    return WALK_ON;
}

static int step_over_signal(struct walk *walk, const struct rule *rule)
{
    struct cursor *const cursor = &walk->cursor;
    const uint64_t context = cursor->registers.values[REGISTER_SP] + SIGNAL_CONTEXT_OFFSET +
                             (uint64_t)rule->frame_offset;
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        if (!stack_view_read(walk->stack, context + arch_context_offset(i),
                             &cursor->registers.values[i]))
            return MARKER_UNREADABLE_STACK;
    uint64_t status;
    if (CONTEXT_MODE_MASK != 0 &&
        stack_view_read(walk->stack, context + CONTEXT_MODE_OFFSET, &status))
        cursor->registers.values[REGISTER_PC] |= (status & CONTEXT_MODE_MASK) != 0;
    cursor->interrupted = true;
    cursor->guessed = false;
    return WALK_ON;
}

static inline bool can_follow(const struct rule *rule)
{
    return rule->kind != RULE_UNKNOWN && rule->kind < RULE_IRREGULAR;
}

HOT int walker_step(struct walk *walk, const struct rule *rule)
{
    if (walk->count >= STACK_FRAMES_MAX)
        return MARKER_TRUNCATED;
    if (!can_follow(rule))
        return WALK_MISS;
    /* No call comes before these two, so their own address is the one that has a name. */
    const bool planted = rule->kind == RULE_ENTRY || rule->kind == RULE_SIGNAL;
    walk_add(walk,
             planted ? walk->cursor.registers.values[REGISTER_PC] : cursor_address(&walk->cursor));
    if (walk->cursor.guessed && !arch_settle_guess(rule, walk->cursor.registers.values))
        return MARKER_NO_UNWIND_INFO;
    walk->stack->by_table = !walk->cursor.guessed && rule->kind != RULE_FRAME_POINTER;
    switch (rule->kind) {
    case RULE_FRAME:
        return step_by_table(walk, rule);
    case RULE_INJECTED:
        return step_over_injected_call(walk, rule);
    case RULE_SWITCH:
    case RULE_SWITCH_BY_DEPTH:
        return step_to_other_stack(walk, rule);
    case RULE_FRAME_POINTER:
        return step_by_frame_pointer(walk);
    case RULE_LINK_REGISTER:
        return step_by_link_register(&walk->cursor);
    case RULE_SIGNAL:
        return step_over_signal(walk, rule);
    case RULE_ENTRY: /* On a thread's own stack, a guess has only met a pointer to a function. */
        return walk->cursor.guessed && walk->cursor.root ? MARKER_NO_UNWIND_INFO : WALK_ROOT;
    default:
        return WALK_ROOT;
    }
}

/* An ordinary frame saves its registers within this distance below its address. */
enum { NEAR_BYTES = 128 };

enum { PREFETCH_BYTES = 512, CACHE_LINE_BYTES = 64 };

#define NO_ADDRESS (UINT64_C(1) << 63)

static inline bool is_near(int32_t offset)
{
    return offset == SAVED_UNCHANGED || (uint32_t)offset + NEAR_BYTES <= NEAR_BYTES - WORD;
}

static inline struct memo_entry *memo_at(struct rule_memo *memo, uint64_t sp)
{
    return &memo->entries[sp / sizeof(struct memo_entry) % MEMO_ENTRIES];
}

/* In a new child's own cache, most look-ups would cost a page fault. */
static inline const struct rule *find_rule(struct known_rules rules, uint64_t address)
{
    const struct rule *const rule =
        UNLIKELY(rules.inherited) ? rule_cache_find(rules.inherited, address) : NULL;
    return rule && can_follow(rule) ? rule : rule_cache_find(rules.own, address);
}

/* False if the frame is not an ordinary one. */
static inline bool memorize(struct memo_entry *entry, struct known_rules rules, uint64_t address)
{
    const struct rule *const rule = find_rule(rules, address);
    if (rule->kind != RULE_FRAME || rule->base == REGISTER_EXTRA ||
        rule->return_offset == SAVED_UNCHANGED || !is_near(rule->return_offset) ||
        !is_near(rule->fp_offset) || !is_near(rule->extra_offset))
        return false;
    *entry = (struct memo_entry){address,
                                 rule->frame_offset,
                                 (int8_t)rule->return_offset,
                                 (int8_t)rule->fp_offset,
                                 (int8_t)rule->extra_offset,
                                 rule->base == REGISTER_FP};
    return true;
}

static void forget_memo(struct rule_memo *memo, uint32_t version, uint32_t generation)
{
    for (size_t i = 0; i < MEMO_ENTRIES; i++)
        memo->entries[i].address = NO_ADDRESS;
    memo->root_address = NO_ADDRESS;
    memo->version = version;
    memo->generation = generation;
}

static void forget_crossings(struct rule_memo *memo)
{
    for (size_t i = 0; i < MEMO_CROSSINGS; i++) {
        memo->crossings[i] = 0;
        __asm__("" : "+r"(i)); /* or the loop may be compiled to a call of memset */
    }
}

__attribute__((noinline)) static bool check_frame(struct stack_view *stack,
                                                  const struct memo_entry *rule, uint64_t frame)
{
    stack->by_table = true;
    return check_word(stack, frame + (uint64_t)rule->return_offset) &&
           (rule->fp_offset == SAVED_UNCHANGED ||
            check_word(stack, frame + (uint64_t)rule->fp_offset)) &&
           (rule->extra_offset == SAVED_UNCHANGED ||
            check_word(stack, frame + (uint64_t)rule->extra_offset));
}

/* Whether all that an ordinary frame may have saved lies in the page that starts at `page`. */
static inline bool is_within_page(uint64_t frame, uint64_t page)
{
    return frame - page - NEAR_BYTES <= PAGE_BYTES_MIN - NEAR_BYTES;
}

/* For a frame that is not in the same page as the last. Leaves vary without end, so one that stays
 * in the stack pointer's page is known by that page alone. */
static inline bool may_cross(struct stack_view *stack, struct rule_memo *memo,
                             const struct memo_entry *rule, uint64_t sp, uint64_t frame)
{
    enum { WAYS = 4 };
    const uint64_t own_page = sp / PAGE_BYTES_MIN * PAGE_BYTES_MIN;
    const uint64_t hash =
        hash_word(is_within_page(frame, own_page) ? own_page : frame << 24 ^ rule->address);
    uint32_t *const known =
        &memo->crossings[(frame / PAGE_BYTES_MIN * WAYS + hash % WAYS) % MEMO_CROSSINGS];
    const uint32_t key = (uint32_t)(hash >> 32) | 1;
    if (LIKELY(*known == key))
        return true;
    if (!check_frame(stack, rule, frame))
        return false;
    *known = key;
    return memo->has_new_crossings = true;
}

/* Most of a sample's cost is here: step_by_table for the common frame, with everything in
 * registers and one bounds check. It stops before any frame that needs more care. */
READS_ANY_STACK __attribute__((always_inline)) static inline void
run_ordinary_frames(struct walk *walk, struct known_rules rules, struct rule_memo *memo,
                    uint64_t *stack_pointers)
{
    struct stack_view *const stack = walk->stack;
    if (stack->size < NEAR_BYTES + WORD || walk->cursor.guessed)
        return;
    const uint64_t lowest = stack->start + NEAR_BYTES;
    const uint64_t span = stack->size - NEAR_BYTES - WORD;
    const uintptr_t shift = (uintptr_t)stack->bytes - (uintptr_t)stack->start;
    uint64_t *const values = walk->cursor.registers.values;
    uint64_t sp = values[REGISTER_SP], fp = values[REGISTER_FP], extra = values[REGISTER_EXTRA];
    uint64_t address = cursor_address(&walk->cursor);
    uint32_t count = walk->count;
    uint64_t *const addresses = walk->addresses;
    uint64_t page = stack->readable_page * PAGE_BYTES_MIN;

    for (uint64_t ahead = 0; ahead < PREFETCH_BYTES; ahead += CACHE_LINE_BYTES)
        __builtin_prefetch(memo_at(memo, sp + ahead));
    while (count < STACK_FRAMES_MAX) {
        struct memo_entry *const rule = memo_at(memo, sp);
        __builtin_prefetch(memo_at(memo, sp + PREFETCH_BYTES));
        __builtin_prefetch(memo_at(memo, sp + PREFETCH_BYTES + CACHE_LINE_BYTES));
        __builtin_prefetch((const void *)((uintptr_t)sp + shift + PREFETCH_BYTES));
        if (UNLIKELY(rule->address != address) &&
            (address == memo->root_address || !memorize(rule, rules, address)))
            break;
        const uint64_t frame = (UNLIKELY(rule->by_fp) ? fp : sp) + (uint64_t)rule->frame_offset;
        if (frame <= sp || frame - lowest > span)
            break;
        if (UNLIKELY(!is_within_page(frame, page))) {
            if (!may_cross(stack, memo, rule, sp, frame))
                break;
            page = (frame + (uint64_t)rule->return_offset) / PAGE_BYTES_MIN * PAGE_BYTES_MIN;
        }
        const uint8_t *const saved = (const uint8_t *)((uintptr_t)frame + shift);
        const uint64_t caller = *(const unaligned_word *)(saved + rule->return_offset);
        if (caller == 0)
            break;
        if (rule->fp_offset != SAVED_UNCHANGED)
            fp = *(const unaligned_word *)(saved + rule->fp_offset);
        if (rule->extra_offset != SAVED_UNCHANGED)
            extra = *(const unaligned_word *)(saved + rule->extra_offset);
        if (stack_pointers)
            stack_pointers[count] = sp;
        addresses[count++] = address;
        address = call_address(arch_code_address(caller));
        sp = frame;
    }
    if (count == walk->count)
        return;
    walk->count = count;
    stack->readable_page = page / PAGE_BYTES_MIN;
    walk->cursor.interrupted = walk->cursor.guessed = false;
    values[REGISTER_PC] = resume_address(address, false);
    values[REGISTER_SP] = sp;
    values[REGISTER_FP] = fp;
    values[REGISTER_EXTRA] = extra;
}

/* It is compiled twice, so that a program with no tracer pays nothing for the stack pointers. */
HOT READS_ANY_STACK static void run_fast(struct walk *walk, struct known_rules rules,
                                         struct rule_memo *memo)
{
    if (LIKELY(!walk->stack_pointers))
        run_ordinary_frames(walk, rules, memo, NULL);
    else
        run_ordinary_frames(walk, rules, memo, walk->stack_pointers);
}

/* An assignment of this size may be compiled to a call of memcpy. */
static inline void copy_cursor(struct cursor *to, const struct cursor *from)
{
#pragma GCC unroll 64
    for (unsigned i = 0; i < REGISTER_COUNT; i++)
        to->registers.values[i] = from->registers.values[i];
    to->root = from->root;
    to->interrupted = from->interrupted;
    to->guessed = from->guessed;
}

HOT int walker_run(struct walk *walk, struct known_rules rules, struct rule_memo *memo,
                   uint32_t generation)
{
    static const struct rule by_frame_pointer = {.kind = RULE_FRAME_POINTER},
                             root = {.kind = RULE_ROOT};
    const struct rule_cache *const cache = rules.own;
    const uint32_t version = atomic_load_explicit(&cache->version, memory_order_acquire);
    if (version % 2 || atomic_load_explicit(&cache->generation, memory_order_acquire) != generation)
        return WALK_MISS;

    if (atomic_load_explicit(&cache->has_forgotten, memory_order_relaxed))
        rules.inherited = NULL;
    if (UNLIKELY(memo->version != version || memo->generation != generation))
        forget_memo(memo, version, generation);
    struct cursor first;
    copy_cursor(&first, &walk->cursor);
    const uint32_t first_count = walk->count;
    bool met_generated = false;
    int end;
    do {
        run_fast(walk, rules, memo);
        const uint64_t address = cursor_address(&walk->cursor);
        const struct rule *rule =
            address == memo->root_address && address != 0 ? &root : find_rule(rules, address);
        if (rule->kind == RULE_ROOT)
            memo->root_address = address;
        if (rule->kind == RULE_UNKNOWN && rule_cache_is_generated(cache, address)) {
            rule = &by_frame_pointer;
            met_generated = true;
        }
        end = walker_step(walk, rule);
    } while (end == WALK_ON);
    if (UNLIKELY(memo->has_new_crossings) && end != WALK_ROOT && end != MARKER_TRUNCATED)
        forget_crossings(memo);
    memo->has_new_crossings = false;

    /* The generated code may have had no frame pointer, which the gatherer can find out. */
    const bool went_astray =
        met_generated && (end == WALK_MISS ? walk->cursor.guessed : end >= MARKER_FIRST_FAILURE);
    if (LIKELY(atomic_load_explicit(&cache->version, memory_order_relaxed) == version) &&
        !went_astray)
        return end;
    copy_cursor(&walk->cursor, &first);
    walk->count = first_count;
    return WALK_MISS;
}
