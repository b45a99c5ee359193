#include "collector/runtime/hotspot/jvm.h"
#include "collector/runtime/hotspot/scopes.h"

#include <stdio.h>

/* A site that is being worked out. */
struct draft {
    struct jvm *jvm;
    struct pprofd_trace *trace;
    const struct blob_header *blob;
    uint64_t pc;
    bool interrupted;
    struct site site;
    struct frame_exit exit;
    struct place places[INLINED_SCOPES_MAX];
};

static uint64_t hash_header(const struct blob_header *header)
{
    return hash_word(hash_word(header->name + header->compile_id) + header->code_end);
}

static void place_at_method(struct draft *draft)
{
    const struct method *const method = method_find(draft->jvm, draft->blob->method, 0);
    draft->places[0] = method ? method_place(draft->jvm, method, 0) : (struct place){0};
    draft->site.place_count = 1;
}

static bool place_at_scope(struct draft *draft, uint32_t scope)
{
    if (scope == 0)
        place_at_method(draft);
    else
        draft->site.place_count =
            (uint16_t)scopes_read(draft->jvm, draft->blob, scope, draft->places);
    return draft->site.place_count > 0;
}

static bool is_call_or_interrupted(const struct draft *draft)
{
    return draft->interrupted || exits_follows_call(draft->trace, draft->pc);
}

/* After the code come stubs that lead from a call to the interpreter, and then the handlers. */
static bool draft_compiled_stub(struct draft *draft)
{
    const struct blob_header *const blob = draft->blob;
    if (draft->pc == blob->exception_handler || draft->pc == blob->deopt_handlers[0] ||
        !draft->interrupted) {
        draft->site.frame_bytes = blob->frame_bytes;
        place_at_method(draft);
        return is_call_or_interrupted(draft);
    }
    draft->exit = exits_find(draft->jvm, draft->trace, blob, draft->pc);
    return draft->pc < MINIMUM(blob->exception_handler, blob->deopt_handlers[0]);
}

/* Between safepoints, code is taken to belong to the next, as the VM's own profiler has it. */
static bool draft_between_safepoints(struct draft *draft, struct pc_desc next)
{
    const struct blob_header *const blob = draft->blob;
    const struct frame_exit whole = exits_by_frame_size(blob->frame_bytes);
    draft->exit = exits_find(draft->jvm, draft->trace, blob, draft->pc);
    int32_t excess = 0;
    const bool is_sized = code_value_distance(draft->exit.sp, whole.sp, &excess);
    const bool is_whole = is_sized && excess == 0 && code_value_equal(draft->exit.fp, whole.fp);
    /* The jump of a switch is no exit, and an endless loop has none. */
    if (is_whole || draft->exit.kind <= EXIT_COMPUTED_JUMP) {
        draft->exit.kind = EXIT_NONE;
        draft->site.frame_bytes = blob->frame_bytes;
        return (is_whole || draft->pc >= blob->frame_complete) && place_at_scope(draft, next.scope);
    }
    return place_at_scope(draft, excess < 0 ? 0 : next.scope);
}

static bool draft_compiled(struct draft *draft)
{
    const struct blob_header *const blob = draft->blob;
    struct site *const site = &draft->site;
    if (!draft->interrupted &&
        (draft->pc == blob->deopt_handlers[0] || draft->pc == blob->deopt_handlers[1])) {
        site->original_pc = blob->original_pc;
        site->is_deoptimized = site->is_safepoint = true;
        return true;
    }
    const struct pc_desc next = scopes_find_pc(draft->jvm, blob, draft->pc);
    if (!draft->interrupted && next.pc == draft->pc && next.scope != 0) {
        site->frame_bytes = blob->frame_bytes;
        site->is_safepoint = true;
        return place_at_scope(draft, next.scope);
    }
    if (draft->pc >= blob->stubs + !draft->interrupted)
        return draft_compiled_stub(draft);
    return is_call_or_interrupted(draft) && draft_between_safepoints(draft, next);
}

static void place_at_stub(struct draft *draft)
{
    const struct vm *const vm = &draft->jvm->vm;
    char text[BLOB_NAME_BYTES + 1] = "call_stub";
    if (draft->pc != vm_pointer(vm, 0, CALL_STUB_RETURN))
        vm_read_string(vm, draft->blob->name, text, BLOB_NAME_BYTES);
    text[strlen(text) + 1] = '\0';
    draft->places[0] = (struct place){.text = jvm_store(draft->jvm, text, strlen(text) + 2)};
    draft->site.place_count = 1;
}

/* A stub that throws may jump away with its frame still there. */
static bool draft_stub(struct draft *draft)
{
    if (!is_call_or_interrupted(draft))
        return false;
    draft->exit = exits_find(draft->jvm, draft->trace, draft->blob, draft->pc);
    draft->site.frame_bytes = draft->interrupted ? 0 : draft->blob->frame_bytes;
    if (draft->site.frame_bytes > 0 && draft->exit.kind < EXIT_RETURN)
        draft->exit.kind = EXIT_NONE;
    if (draft->blob->kind == BLOB_NATIVE_WRAPPER)
        place_at_method(draft);
    else
        place_at_stub(draft);
    return true;
}

static bool make_draft(struct draft *draft)
{
    if (draft->blob->kind == BLOB_COMPILED)
        return draft->blob->frame_bytes > 0 && draft_compiled(draft);
    if (draft->blob->kind != BLOB_INTERPRETER)
        return draft_stub(draft);
    draft->exit = exits_find(draft->jvm, draft->trace, draft->blob, draft->pc);
    return true;
}

static bool store_draft(struct draft *draft)
{
    struct site *const site = &draft->site;
    if (draft->exit.kind != EXIT_NONE)
        site->exit = jvm_store(draft->jvm, &draft->exit, sizeof draft->exit);
    site->places = jvm_store(draft->jvm, draft->places, site->place_count * sizeof *draft->places);
    return site->places && (site->exit || draft->exit.kind == EXIT_NONE);
}

/* A method that is not known for this sample may be for the next. */
static bool is_all_known(const struct draft *draft)
{
    for (size_t i = 0; i < draft->site.place_count; i++)
        if (draft->places[i].text == 0)
            return false;
    return true;
}

bool site_find(struct jvm *jvm, struct pprofd_trace *trace, uint64_t pc, bool interrupted,
               struct site *site)
{
    const uint64_t key = pc << 1 | interrupted;
    struct site *const known = CACHE_FIND(jvm->sites, key, &jvm->clock);
    const struct blob *blob = known->tag.key == key ? blob_at(jvm, known->blob) : NULL;
    if (blob && hash_header(&blob->header) == known->blob_hash) {
        *site = *known;
        return true;
    }
    blob = blob_around(jvm, pc);
    if (!blob)
        return false;
    struct draft draft = {jvm,
                          trace,
                          &blob->header,
                          pc,
                          interrupted,
                          .site = {{key, ++jvm->clock},
                                   blob->tag.key,
                                   hash_header(&blob->header),
                                   .kind = (uint8_t)blob->header.kind}};
    if (!make_draft(&draft) || !blob_is_intact(jvm, blob) || !store_draft(&draft))
        return false;
    if (is_all_known(&draft))
        *known = draft.site;
    *site = draft.site;
    return true;
}

void site_note_alive(struct jvm *jvm, const struct site *site)
{
    struct blob *const blob = CACHE_FIND(jvm->blobs, site->blob, &jvm->clock);
    if (blob->tag.key == site->blob && hash_header(&blob->header) == site->blob_hash)
        tenure_note_alive(&blob->tenure, &jvm->reuse);
}
