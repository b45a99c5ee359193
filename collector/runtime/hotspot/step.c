#include "collector/runtime/hotspot/step.h"

#include <errno.h>
#include <stdio.h>

enum {
    WORD = sizeof(uint64_t),
    STACK_ALIGNMENT = 16,
    INSTRUCTIONS_MAX = 8 * EXIT_INSTRUCTIONS_MAX, /* that are read for one run of frames */
    ARGUMENT_BYTES_MAX = 264 * WORD,              /* of a native method, on the stack */
};

/* An interpreted frame, in words from its frame pointer. */
enum slot {
    SLOT_RETURN = 1,
    SLOT_LINK = 0,
    SLOT_SENDER_SP = -1,
    SLOT_LAST_SP = -2, /* null unless it is calling Java code */
    SLOT_METHOD = -3,
    SLOT_POOL_CACHE = -6,
    SLOT_BYTECODE = -8,
    SLOT_MONITORS = -9, /* where they end: an address or, in later versions, a slot */
};

struct frame {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    struct site site; /* if it is in the code cache */
};

struct stepper {
    struct jvm *jvm;
    struct pprofd_trace *trace;
    struct frame frame;
    bool is_first;     /* so the trace has its other registers */
    bool is_unpacking; /* deoptimization has made interpreted frames, and is filling them in */
    bool is_full;
};

static bool is_in_code_cache(const struct jvm *jvm, uint64_t pc)
{
    return pc >= jvm->code_start && pc < jvm->code_limit;
}

static bool is_interrupted(const struct stepper *stepper)
{
    return stepper->is_first && stepper->trace->interrupted;
}

/* These four give 0 for what is not known. */
static uint64_t stack_word(const struct stepper *stepper, uint64_t address)
{
    uintptr_t word;
    return stepper->trace->read_stack(stepper->trace, address, &word) == 0 ? word : 0;
}

static uint64_t slot_of(const struct stepper *stepper, uint64_t fp, enum slot slot)
{
    return stack_word(stepper, fp + (uint64_t)((int64_t)slot * WORD));
}

static uint64_t register_of(const struct stepper *stepper, unsigned number)
{
    if (number == REGISTER_SP || number == REGISTER_FP)
        return number == REGISTER_SP ? stepper->frame.sp : stepper->frame.fp;
    return stepper->is_first && number < REGISTER_COUNT ? stepper->trace->registers->general[number]
                                                        : 0;
}

static uint64_t evaluate(const struct stepper *stepper, struct code_value value)
{
    uint64_t result = register_of(stepper, value.base);
    for (size_t i = 0; result != 0 && i < value.loads; i++)
        result = stack_word(stepper, result + (uint64_t)value.offsets[i]);
    return result == 0 ? 0 : result + (uint64_t)value.offsets[value.loads];
}

static void add(struct stepper *stepper, struct place place)
{
    struct pprofd_trace *const trace = stepper->trace;
    stepper->is_full |= trace->count == trace->capacity;
    if (!stepper->is_full)
        trace->frames[trace->count++] = (struct pprofd_frame){
            .id = (uint64_t)stepper->jvm->edition << 32 | place.text, .detail = place.line};
}

static bool find_site(const struct stepper *stepper, struct frame *frame, bool interrupted)
{
    if (!site_find(stepper->jvm, stepper->trace, frame->pc, interrupted, &frame->site))
        return false;
    if (!frame->site.is_deoptimized)
        return true;
    const uint64_t blob = frame->site.blob;
    frame->pc = stack_word(stepper, frame->sp + frame->site.original_pc);
    return is_in_code_cache(stepper->jvm, frame->pc) &&
           site_find(stepper->jvm, stepper->trace, frame->pc, false, &frame->site) &&
           frame->site.blob == blob && !frame->site.is_deoptimized;
}

/* Moves to the caller, if it can be one. */
static bool move_to(struct stepper *stepper, struct frame caller)
{
    const struct address_space *const space = stepper->jvm->vm.space;
    const bool is_called = is_in_code_cache(stepper->jvm, caller.pc)
                               ? find_site(stepper, &caller, false)
                               : stepper->frame.site.kind == BLOB_STUB &&
                                     address_space_find(space, caller.pc, space->generation);
    if (!is_called || caller.sp < stepper->frame.sp ||
        caller.sp % (caller.site.is_safepoint ? STACK_ALIGNMENT : WORD) != 0)
        return false;
    stepper->frame = caller;
    stepper->is_first = false;
    return true;
}

/* Arguments are moved on the way into the interpreter and out of it. A compiled caller had
 * `sender_sp` before that; any other finds its frame by the frame pointer. */
static bool move_to_sender(struct stepper *stepper, struct frame caller, uint64_t sender_sp)
{
    struct site site;
    if (!is_in_code_cache(stepper->jvm, caller.pc) ||
        !site_find(stepper->jvm, stepper->trace, caller.pc, false, &site))
        return false;
    caller.sp = blob_is_nmethod(site.kind) ? sender_sp : MAXIMUM(caller.sp, stepper->frame.sp);
    return move_to(stepper, caller);
}

/* A jump through a register goes on to another method, or returns, or takes an exception to the
 * caller's handler, with the return address in rdx. */
static bool take_exit(struct stepper *stepper, const struct frame_exit *exit)
{
    const enum blob_kind kind = stepper->frame.site.kind;
    const bool is_computed = exit->kind == EXIT_COMPUTED_JUMP;
    const uint64_t fp = evaluate(stepper, exit->fp);
    const uint64_t sp = evaluate(stepper, code_value_plus(exit->sp, -WORD));
    const struct frame by_top = {evaluate(stepper, exit->top), evaluate(stepper, exit->sp),
                                 .fp = fp};
    const struct frame by_target = {evaluate(stepper, exit->target), sp, .fp = fp};
    const struct frame by_rdx = {evaluate(stepper, exit->rdx), sp, .fp = fp};
    if (exit->kind == EXIT_ENTRY || (is_computed && kind == BLOB_ADAPTER))
        return move_to_sender(stepper, by_top, evaluate(stepper, exit->r13));
    if (is_computed && kind == BLOB_INTERPRETER)
        return move_to(stepper, by_target) || move_to(stepper, by_rdx) || move_to(stepper, by_top);
    return move_to(stepper, by_top) ||
           (exit->kind <= EXIT_JUMP && kind == BLOB_STUB && move_to(stepper, by_rdx));
}

static const struct frame_exit *exit_of(const struct stepper *stepper)
{
    const uint32_t offset = stepper->frame.site.exit;
    return offset ? (const struct frame_exit *)(stepper->jvm->store + offset) : NULL;
}

static bool step_compiled(struct stepper *stepper)
{
    const struct frame frame = stepper->frame;
    const struct place *const places = (const void *)(stepper->jvm->store + frame.site.places);
    const struct frame_exit *const exit = exit_of(stepper);
    const uint64_t sp = frame.sp + frame.site.frame_bytes;
    for (size_t i = 0; i < frame.site.place_count; i++)
        add(stepper, places[i]);
    stepper->is_unpacking = frame.site.kind == BLOB_DEOPTIMIZER;
    if (exit && take_exit(stepper, exit))
        return true;
    const struct frame caller = {stack_word(stepper, sp - WORD), sp,
                                 .fp = stack_word(stepper, sp - WORD - WORD)};
    return sp > frame.sp && move_to(stepper, caller);
}

/* Whether all the slots of an interpreted frame are there. */
static bool is_interpreted_frame(const struct stepper *stepper, uint64_t fp)
{
    const uint64_t sp = stepper->frame.sp, lowest = fp - (uint64_t)-SLOT_MONITORS * WORD;
    if (fp % WORD != 0 || fp < sp || lowest < sp || fp - sp > STACK_COPY_BYTES_MAX)
        return false;
    uint64_t monitors = slot_of(stepper, fp, SLOT_MONITORS);
    if ((int64_t)monitors < 0)
        monitors = fp + monitors * WORD;
    return monitors <= lowest && lowest - monitors < STACK_COPY_BYTES_MAX &&
           slot_of(stepper, fp, SLOT_SENDER_SP) > fp;
}

static const struct method *method_of(const struct stepper *stepper, uint64_t fp)
{
    const uint64_t pool_cache = slot_of(stepper, fp, SLOT_POOL_CACHE);
    return pool_cache ? method_find(stepper->jvm, slot_of(stepper, fp, SLOT_METHOD), pool_cache)
                      : NULL;
}

/* A sleeping thread does not reveal its frame pointer, and the native code may not have saved it.
 * Only its arguments lie below the frame of a native method. */
static uint64_t recover_frame_pointer(const struct stepper *stepper)
{
    for (uint64_t fp = stepper->frame.sp; fp - stepper->frame.sp < ARGUMENT_BYTES_MAX; fp += WORD) {
        const struct method *const method =
            is_interpreted_frame(stepper, fp) ? method_of(stepper, fp) : NULL;
        if (method)
            return method->bytecode_count == 0 ? fp : 0;
    }
    return 0;
}

static void add_method_entry(struct stepper *stepper, uint64_t address)
{
    const struct method *const method = method_find(stepper->jvm, address, 0);
    add(stepper, method ? method_place(stepper->jvm, method, 0) : (struct place){0});
}

/* The frame's pointer to its bytecode is saved only before calls. Meanwhile it is in r13. */
static void add_interpreted(struct stepper *stepper)
{
    const struct method *const method = method_of(stepper, stepper->frame.fp);
    if (!method) {
        add(stepper, (struct place){0});
        return;
    }
    uint64_t bytecode = register_of(stepper, R13) - method->bytecodes;
    if (bytecode >= method->bytecode_count)
        bytecode = slot_of(stepper, stepper->frame.fp, SLOT_BYTECODE) - method->bytecodes;
    add(stepper, bytecode < method->bytecode_count || method->bytecode_count == 0
                     ? method_place(stepper->jvm, method, (uint32_t)bytecode)
                     : (struct place){0});
}

static bool leave_interpreted(struct stepper *stepper, uint64_t sender_sp)
{
    const uint64_t fp = stepper->frame.fp;
    const struct frame caller = {slot_of(stepper, fp, SLOT_RETURN), fp + WORD + WORD,
                                 .fp = slot_of(stepper, fp, SLOT_LINK)};
    return sender_sp > fp && move_to_sender(stepper, caller, sender_sp);
}

/* On the way into a method and out of it, the frame pointer is the caller's, or any value at all. A
 * frame that is not calling Java code must be this one; otherwise the code must show whose it is.
 */
static bool step_interpreted(struct stepper *stepper)
{
    if (stepper->is_first && stepper->frame.fp == 0 && !is_interrupted(stepper))
        stepper->frame.fp = recover_frame_pointer(stepper);
    const uint64_t fp = stepper->frame.fp, sp = stepper->frame.sp;
    const struct frame_exit *const exit = exit_of(stepper);
    const bool is_whole = is_interpreted_frame(stepper, fp);
    const bool is_calling = !is_whole || slot_of(stepper, fp, SLOT_LAST_SP) != 0;
    stepper->is_unpacking = stepper->is_unpacking && slot_of(stepper, fp, SLOT_LAST_SP) == 0;
    if (stepper->is_unpacking) {
        add(stepper, (struct place){0});
    } else if (is_calling && exit && exit->kind != EXIT_INTERPRETED) {
        if (exit->kind == EXIT_ENTRY)
            add_method_entry(stepper, evaluate(stepper, exit->rbx));
        return take_exit(stepper, exit);
    } else if (is_whole) {
        add_interpreted(stepper);
    } else if (exit && is_interrupted(stepper) && fp - sp < (uint64_t)-SLOT_MONITORS * WORD) {
        add_method_entry(stepper, register_of(stepper, RBX));
        if (fp == sp)
            return leave_interpreted(stepper, register_of(stepper, R13));
    } else {
        return false;
    }
    return leave_interpreted(stepper, slot_of(stepper, fp, SLOT_SENDER_SP));
}

enum pprofd_trace_result hotspot_step(struct jvm *jvm, struct pprofd_trace *trace)
{
    struct pprofd_registers *const registers = trace->registers;
    struct stepper stepper = {
        jvm, trace, {registers->pc, registers->sp, .fp = registers->fp}, .is_first = true};
    jvm->exit_search.instructions = 0;
    if (!find_site(&stepper, &stepper.frame, trace->interrupted))
        return PPROFD_TRACE_FAILURE;
    /* A few steps add no frame. */
    for (size_t steps = 0; is_in_code_cache(jvm, stepper.frame.pc); steps++) {
        const struct site site = stepper.frame.site;
        const bool has_moved =
            site.kind == BLOB_INTERPRETER ? step_interpreted(&stepper) : step_compiled(&stepper);
        if (stepper.is_full || jvm->exit_search.instructions > INSTRUCTIONS_MAX)
            return PPROFD_TRACE_OVERFLOW;
        if (!has_moved || steps > 2 * trace->count + 2)
            return PPROFD_TRACE_FAILURE;
        site_note_alive(jvm, &site);
    }
    registers->pc = stepper.frame.pc;
    registers->sp = stepper.frame.sp;
    registers->fp = stepper.frame.fp;
    registers->general[REGISTER_EXTRA] = 0;
    return PPROFD_TRACE_SUCCESS;
}

int hotspot_describe(const struct jvm *jvm, const struct pprofd_frame *frame,
                     struct pprofd_frame_info *info)
{
    const uint32_t text = (uint32_t)frame->id;
    if (frame->id >> 32 != jvm->edition || text == 0 || text >= jvm->store_size)
        return -ENOENT;
    const char *const name = (const char *)jvm->store + text;
    (void)snprintf(info->name, sizeof info->name, "%.*s", (int)sizeof info->name - 1, name);
    (void)snprintf(info->file, sizeof info->file, "%.*s", (int)sizeof info->file - 1,
                   name + strlen(name) + 1);
    info->line = (int)frame->detail;
    return 0;
}
