/* From Perl's calls to frames. Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/perl/perl.h"

#include "collector/runtime/entries.h"

enum { WORD = sizeof(uint64_t) };

static uint64_t body_address(const struct perl_call *call)
{
    const uint8_t type = (uint8_t)member_32(call->sub_head, PL_VALUE_FLAGS);
    return type == PL_VALUE_SUB || type == PL_VALUE_FORMAT
               ? member_64(call->sub_head, PL_VALUE_BODY)
               : 0;
}

/* Such as by Sub::Util. Its glob may have the address of another closure's, with another name. */
static bool was_renamed(const struct perl_call *call)
{
    return (member_32(call->sub, PL_SUB_FLAGS) &
            (PL_SUB_OWNS_GLOB | PL_SUB_IS_ANONYMOUS | PL_SUB_HAS_NAME)) == PL_SUB_OWNS_GLOB;
}

static void read_calls(struct perl_walk *walk)
{
    struct batch *const batch = &walk->batch;
    struct perl_call *const first = walk->calls, *const limit = first + walk->call_count;
    batch_begin(batch, walk->trace);
    for (struct perl_call *call = first; call < limit; call++) {
        call->statement = batch_add(batch, call->statement_address, PL_STATEMENT_FILE + WORD);
        call->sub_head = batch_add(batch, call->sub_address, PL_VALUE_BYTES);
    }
    batch_read(batch);
    for (struct perl_call *call = first; call < limit; call++)
        call->sub = batch_add(batch, body_address(call), PL_SUB_BYTES);
    batch_read(batch);

    /* From the glob to its body, to its name, to that name's hash and length. */
    for (struct perl_call *call = first; call < limit; call++)
        call->given_name =
            batch_add(batch, was_renamed(call) ? member_64(call->sub, PL_SUB_GLOB) : 0, WORD);
    for (size_t step = 0; step < 2; step++) {
        batch_read(batch);
        for (struct perl_call *call = first; call < limit; call++)
            call->given_name = batch_add(
                batch, member_64(call->given_name, 0) + (step == 0 ? PL_GLOB_NAME : 0), WORD);
    }
    batch_read(batch);
}

static bool read_file(struct perl_walk *walk, uint64_t address)
{
    walk->file.size = 0;
    return address != 0 && name_text_read(&walk->file, walk->trace, address, NAME_TEXT_BYTES) &&
           walk->file.size > 0;
}

static uint64_t file_of_sub(const struct perl_call *call)
{
    return call->statement_address ? member_64(call->statement, PL_STATEMENT_FILE)
                                   : member_64(call->sub, PL_SUB_FILE);
}

static uint64_t hash_sub(const struct perl_call *call)
{
    uint64_t id =
        hash_word(member_64(call->sub, PL_SUB_ROOT)) + member_32(call->sub, PL_SUB_SEQUENCE);
    id = hash_word(id) + member_64(call->sub, PL_SUB_GLOB);
    return hash_word(id ^ member_64(call->given_name, 0)) + file_of_sub(call);
}

/* This and the next two return 0 for code that has not begun, or is being freed. No note has that
 * id, so it would be shown as unknown. */
static uint64_t identify_sub(struct perl_walk *walk, const struct perl_call *call)
{
    if (member_64(call->sub, PL_SUB_ROOT) == 0)
        return 0;
    if (noted_name_is_wanted(walk->notes, call->id) && read_file(walk, file_of_sub(call)) &&
        perl_name_sub(walk, call->sub))
        noted_name_add(walk->notes, call->id, &walk->name, &walk->file);
    return call->id;
}

/* Its statements last as long as the interpreter. */
static uint64_t identify_main_program(struct perl_walk *walk, const struct perl_call *call)
{
    const uint64_t file = member_64(call->statement, PL_STATEMENT_FILE);
    const uint64_t id = hash_word(call->statement_address) + file;
    if (!noted_name_is_wanted(walk->notes, id))
        return id;
    if (!read_file(walk, file))
        return 0;
    walk->name.size = 0;
    noted_name_add(walk->notes, id, &walk->name, &walk->file);
    return id;
}

/* Other code has nothing to tell it by but the name of its file. */
static uint64_t identify_other(struct perl_walk *walk, const struct perl_call *call)
{
    if (!read_file(walk, member_64(call->statement, PL_STATEMENT_FILE)))
        return 0;
    const uint64_t id = hash_bytes(walk->file.bytes, walk->file.size) + call->code;
    if (!noted_name_is_wanted(walk->notes, id))
        return id;
    walk->name.size = 0;
    if (call->code == PERL_SORT_BLOCK)
        NAME_TEXT_ADD(&walk->name, "(sort block)");
    else if (call->code == PERL_REGEX_BLOCK)
        NAME_TEXT_ADD(&walk->name, "(regex block)");
    else if (call->code == PERL_DEFER_BLOCK)
        NAME_TEXT_ADD(&walk->name, "(defer block)");
    noted_name_add(walk->notes, id, &walk->name, &walk->file);
    return id;
}

static void take_call(struct perl_walk *walk, const struct perl_call *call)
{
    struct pprofd_trace *const trace = walk->trace;
    const uint64_t id = call->code == PERL_SUB            ? identify_sub(walk, call)
                        : call->code == PERL_MAIN_PROGRAM ? identify_main_program(walk, call)
                                                          : identify_other(walk, call);
    if (trace->count == trace->capacity)
        walk->result = PPROFD_TRACE_OVERFLOW;
    else if (id != 0 || trace->count > 0)
        trace->frames[trace->count++] =
            (struct pprofd_frame){id, member_32(call->statement, PL_STATEMENT_LINE),
                                  call->is_entry ? entry_mark(0) : NULL};
}

void perl_name_calls(struct perl_walk *walk)
{
    read_calls(walk);
    for (size_t i = 0; i < walk->call_count; i++) {
        walk->calls[i].id = hash_sub(&walk->calls[i]);
        noted_name_expect(walk->notes, walk->calls[i].id);
    }
    for (size_t i = 0; i < walk->call_count && walk->result == PPROFD_TRACE_SUCCESS; i++)
        take_call(walk, &walk->calls[i]);
    walk->call_count = 0;
}
