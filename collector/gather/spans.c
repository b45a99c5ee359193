#include "collector/gather/spans.h"

#include "collector/gather/target.h"
#include "collector/gather/workspace.h"
#include "collector/runtime/finding.h"

/* A descriptor holds an offset from the thread pointer if it is below this, or else a pointer. */
enum { STATIC_OFFSET_LIMIT = 4 << 20 };

static bool read_words(const void *memory, uint64_t address, uint64_t *words, size_t count)
{
    return process_read(*(const struct process_memory *)memory, address, words,
                        count * sizeof *words) == count * sizeof *words;
}

static struct word_reader reader_of(const struct target *target)
{
    return (struct word_reader){read_words, &target->unwinder.space.memory};
}

/* A file's references are read if it defines the variable, or with `in_any`. */
static const struct context_search *search(struct target *target, const struct placement *placement,
                                           bool in_any)
{
    struct modules *const modules = target->gatherer->modules;
    struct module *const module = modules_get(modules, placement->module);
    if (!module || !placement->is_elf)
        return NULL;
    struct context_search *const known =
        &target->gatherer->workspace->context_searches.modules[placement->module];
    if (known->serial == module->info.serial && (known->has_read_references || !in_any))
        return known;
    struct elf_file file;
    ElfW(Sym) symbol;
    const bool is_open = elf_file_open(&file, modules_file(modules, module));
    *known = (struct context_search){.serial = module->info.serial};
    known->defines = is_open && elf_file_exports(&file, THREAD_CONTEXT_SYMBOL, &symbol) &&
                     ELF64_ST_TYPE(symbol.st_info) == STT_TLS;
    known->has_read_references = known->defines || in_any;
    if (is_open && known->has_read_references)
        known->reference =
            tls_reference_find(&file, THREAD_CONTEXT_SYMBOL, known->defines ? &symbol : NULL);
    return known;
}

/* A library that defines the variable may leave all use of it to another file. */
static struct tls_reference find_reference(struct target *target)
{
    const struct buffer *const list = &target->unwinder.space.placements;
    const struct placement *const placements = list->data;
    bool is_defined = false;
    for (int pass = 0; pass < (is_defined ? 2 : 1); pass++)
        for (size_t i = 0; i < BUFFER_COUNT(list, struct placement); i++) {
            const struct context_search *const found = search(target, &placements[i], pass > 0);
            is_defined |= found && found->defines;
            if (!found || found->reference.model == TLS_NO_REFERENCE || !is_defined ||
                placement_is_mapped_again(&target->unwinder.space, &placements[i]))
                continue;
            struct tls_reference reference = found->reference;
            reference.address += placements[i].bias;
            return reference;
        }
    return (struct tls_reference){0};
}

static union tls_place place_by_offset(uint64_t offset)
{
    const bool fits = (intptr_t)offset == (int32_t)offset;
    return (union tls_place){.offset = fits ? (int32_t)offset : 0};
}

static union tls_place place_in_block(const struct target *target, uint64_t module, uint64_t offset)
{
    const bool is_glibc = target->channel->is_glibc != 0;
    if (module == 0 || module > UINT16_MAX || offset > INT32_MAX)
        return (union tls_place){0};
    return (union tls_place){.offset = (int32_t)offset,
                             .module = (uint16_t)module,
                             .vector_word = ARCH_TLS_VECTOR_WORD,
                             .entry_words = is_glibc ? 2 : 1};
}

/* Nowhere until the loader has relocated the file. */
static union tls_place resolve(const struct target *target)
{
    const struct tls_reference *const reference = &target->spans.reference;
    const uint64_t added = (uint64_t)(int64_t)reference->offset;
    if (reference->model == TLS_FIXED)
        return place_by_offset(added);
    const struct word_reader reader = reader_of(target);
    const uint64_t first = word_reader_get(reader, reference->address);
    const uint64_t second = word_reader_get(reader, reference->address + sizeof(uintptr_t));
    if (first == 0)
        return (union tls_place){0};
    switch (reference->model) {
    case TLS_OFFSET:
        return place_by_offset(first + added);
    case TLS_DESCRIPTOR:
        return (int64_t)second < STATIC_OFFSET_LIMIT
                   ? place_by_offset(second == 0 ? 0 : second + added)
                   : place_in_block(target, word_reader_get(reader, second),
                                    word_reader_get(reader, second + sizeof(uintptr_t)) + added);
    case TLS_INDEX:
        return place_in_block(target, first, second);
    default:
        return place_in_block(target, first, added);
    }
}

void spans_find_context(struct target *target)
{
    struct spans *const spans = &target->spans;
    const struct address_space *const space = &target->unwinder.space;
    const uint64_t searched =
        hash_word(hash_word((uint64_t)space->scanned_ns) + space->generation) +
        space->placements.size;
    if (!target->channel || space->scanned_ns == 0)
        return;
    if (spans->searched != searched)
        *spans = (struct spans){searched, .reference = find_reference(target)};
    if (spans->place.word == 0 && spans->reference.model != TLS_NO_REFERENCE)
        spans->place = resolve(target);
    if (target->channel->thread_context != spans->place.word)
        target->channel->thread_context = spans->place.word;
}

struct trace_span spans_read_sleeper(struct target *target, const struct target_thread *thread)
{
    const struct thread_slot *const slot = target_slot(target, thread);
    if (!slot)
        return (struct trace_span){0};
    struct trace_span span = slot_span(slot);
    const uint64_t handle = slot->handle;
    spans_find_context(target);
    if (!span_is_set(&span) && target->spans.place.word != 0 && handle != 0)
        thread_context_read(target->spans.place, handle + target->channel->pointer_above_handle,
                            reader_of(target), &span);
    return span;
}
