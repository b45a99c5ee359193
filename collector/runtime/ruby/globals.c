#include "collector/runtime/ruby/globals.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    CHUNK_WORDS = 512,
    DATA_BYTES_MAX = 1 << 20,
    LINKS_MAX = 1 << 16, /* for all candidates together */
    RACTOR_BYTES_MAX = 4096,
    /* An operator's ID is its serial number. Any other's has some bits of scope below that. */
    OPERATORS_LIMIT = 1024,
    SCOPE_BITS = 4,
    SYMBOLS_MIN = 256,
};

struct ruby_reader ruby_open_memory(struct memory_reader *storage, const struct ruby_layout *layout,
                                    struct process_memory memory)
{
    *storage = memory_reader_make(memory);
    return (struct ruby_reader){layout, &storage->trace};
}

/* The names are in an array of arrays, where each is followed by its Symbol. */
int ruby_read_symbol(struct ruby_reader reader, const struct ruby_globals *globals, uint64_t id,
                     char *text, size_t size)
{
    const uint64_t serial = id < OPERATORS_LIMIT ? id : id >> SCOPE_BITS;
    const uint64_t arrays = ruby_read_word(reader, globals->symbols + RUBY_SYMBOLS_NAMES);
    const uint64_t array = ruby_read_element(reader, arrays, serial / RUBY_SYMBOLS_PER_ARRAY);
    return ruby_read_string(
        reader, ruby_read_element(reader, array, serial % RUBY_SYMBOLS_PER_ARRAY * 2), text, size);
}

/* It begins with a count. */
static bool is_symbol_table(struct ruby_reader reader, uint64_t address, const uint64_t words[3])
{
    char name[4];
    return (uint32_t)words[0] >= SYMBOLS_MIN && words[0] >> 32 == 0 &&
           ruby_may_be_address(words[1]) && ruby_may_be_address(words[2]) &&
           ruby_read_symbol(reader, &(struct ruby_globals){.symbols = address}, '+', name,
                            sizeof name) == 0 &&
           strcmp(name, "+") == 0;
}

/* The one link in the main thread's list that is no thread is in the first ractor. */
static void try_as_vm(struct ruby_reader reader, uint64_t vm, int *links,
                      struct ruby_globals *globals)
{
    uint64_t link = ruby_may_be_address(vm) ? ruby_read_word(reader, vm + RUBY_VM_MAIN_THREAD) : 0;
    if (!ruby_may_be_address(link) || ruby_read_word(reader, link + RUBY_THREAD_VM) != vm)
        return;
    const uint64_t context = ruby_read_word(reader, link + reader.layout->thread_context);
    if (ruby_read_word(reader, context + RUBY_CONTEXT_THREAD) != link)
        return;
    for (; *links < LINKS_MAX && ruby_read_word(reader, link + RUBY_THREAD_VM) == vm; ++*links)
        link = ruby_read_word(reader, link);
    const uint64_t offset = link - ruby_read_word(reader, vm + RUBY_VM_RACTORS);
    if (offset + RACTOR_BYTES_MAX < 2 * (uint64_t)RACTOR_BYTES_MAX &&
        ruby_read_word(reader, ruby_read_word(reader, link) + RUBY_THREAD_VM) == vm) {
        globals->vm = vm;
        globals->threads_offset = offset;
    }
}

/* From the end, since before the variables lie many tables of pointers. */
bool ruby_find_globals(struct ruby_reader reader, struct pprofd_range data,
                       struct ruby_globals *globals)
{
    const uint64_t limit = (data.start + data.size) / WORD * WORD;
    const uint64_t start = limit - MINIMUM(data.size, DATA_BYTES_MAX) / WORD * WORD;
    uint64_t words[CHUNK_WORDS + 2] = {0};
    int links = 0;
    for (uint64_t at = limit; at > start && !(globals->vm && globals->symbols);) {
        const size_t count = MINIMUM((at - start) / WORD, CHUNK_WORDS);
        at -= count * WORD;
        memmove(words + count, words, 2 * sizeof *words);
        if (!ruby_read(reader, at, words, count * WORD))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (!globals->vm && words[i] - data.start >= data.size)
                try_as_vm(reader, words[i], &links, globals);
            if (!globals->symbols && is_symbol_table(reader, at + i * WORD, words + i))
                globals->symbols = at + i * WORD;
        }
    }
    return globals->vm && globals->symbols;
}
