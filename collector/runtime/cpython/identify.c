/* Telling which CPython a process has. */
#include "collector/runtime/cpython/cpython.h"

#include <stdio.h>

enum { FIRST_CANDIDATE = 0xc0 }; /* a release level; layouts are settled by then */

static uint64_t read_word(struct process_memory memory, uint64_t address)
{
    uint64_t word = 0;
    process_read(memory, address, &word, sizeof word);
    return word;
}

static const struct cpython_layout *find_layout(struct process_memory memory, uint64_t version,
                                                uint64_t runtime)
{
    for (const struct cpython_layout *layout = cpython_layouts;
         layout < cpython_layouts + COUNT_OF(cpython_layouts); layout++)
        if (version >> 16 == (3U << 8 | layout->minor) && (uint8_t)version >= FIRST_CANDIDATE &&
            (!layout->lists_indirect ||
             !read_word(memory, runtime + PYTHON_DEBUG_FREE_THREADED) == !layout->head))
            return layout;
    return NULL;
}

static uint32_t list_offset(struct process_memory memory, const struct cpython_layout *layout,
                            uint64_t runtime, uint32_t offset)
{
    return layout->lists_indirect ? (uint32_t)read_word(memory, runtime + offset) : offset;
}

bool cpython_identify(struct process_memory memory, const uint64_t symbols[PYTHON_SYMBOLS],
                      struct runtime_load *load, char unsupported[PYTHON_UNSUPPORTED_MAX])
{
    const uint64_t runtime = symbols[PYTHON_RUNTIME], code_type = symbols[PYTHON_CODE_TYPE];
    const uint64_t version =
        symbols[PYTHON_VERSION] ? read_word(memory, symbols[PYTHON_VERSION]) : 0;
    const struct cpython_layout *const layout =
        runtime && code_type ? find_layout(memory, version, runtime) : NULL;
    if (version == 0) {
        (void)snprintf(unsupported, PYTHON_UNSUPPORTED_MAX, "%s",
                       symbols[PYTHON_VERSION] ? "Python where process_vm_readv is refused"
                                               : "a Python older than 3.11");
        return false;
    }
    if (!layout) {
        (void)snprintf(unsupported, PYTHON_UNSUPPORTED_MAX, "Python %u.%u%s",
                       (uint8_t)(version >> 24), (uint8_t)(version >> 16),
                       (uint8_t)version < FIRST_CANDIDATE ? " before its release" : "");
        return false;
    }
    *(struct python_load *)load = (struct python_load){
        .layout = (uint32_t)(layout - cpython_layouts),
        .first_interpreter = list_offset(memory, layout, runtime, layout->lists.first_interpreter),
        .next_interpreter = list_offset(memory, layout, runtime, layout->lists.next_interpreter),
        .first_thread = list_offset(memory, layout, runtime, layout->lists.first_thread),
        .modules = list_offset(memory, layout, runtime, layout->modules),
        .runtime = runtime,
        .code_type = code_type};
    return true;
}
