#include "collector/runtime/ruby/runtime.h"

#include "collector/runtime/ruby/ruby.h"
#include "collector/runtime/tracers.h"

#include <link.h>
#include <pthread.h>

/* Further from the thread's handle, a block was allocated later, and lies elsewhere in each. */
enum { STATIC_LOCALS_BYTES_MAX = 64 << 10, LOCALS_BYTES_MAX = 1024 };

#pragma GCC visibility push(default)
extern const int ruby_api_version[] __attribute__((weak));
extern const uintptr_t rb_cISeq __attribute__((weak));
#pragma GCC visibility pop

static struct ruby_hints hints LARGE_VARIABLE;

static int find_locals(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct ruby_load *const load = context;
    bool is_ruby = false;
    uint64_t locals_size = 0;
    for (const ElfW(Phdr) *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum;
         each++) {
        is_ruby |= each->p_type == PT_LOAD &&
                   (uintptr_t)&rb_cISeq - module->dlpi_addr - each->p_vaddr < each->p_memsz;
        locals_size = each->p_type == PT_TLS ? each->p_memsz : locals_size;
    }
    const uint64_t distance = (uintptr_t)pthread_self() - (uintptr_t)module->dlpi_tls_data;
    if (is_ruby && distance < STATIC_LOCALS_BYTES_MAX && locals_size <= LOCALS_BYTES_MAX) {
        load->locals_distance = distance;
        load->locals_size = (uint32_t)locals_size;
    }
    return is_ruby;
}

/* Without its thread-local block, it is left for the gatherer to find. */
static bool find_linked(uint64_t symbols[RUNTIME_SYMBOLS_MAX], struct runtime_load *published)
{
    struct ruby_load *const load = (struct ruby_load *)published;
    char unsupported[RUBY_UNSUPPORTED_MAX];
    if (!ruby_api_version || !ruby_identify((struct process_memory){.tid = gettid()},
                                            (uintptr_t)ruby_api_version, load, unsupported))
        return false;
    dl_iterate_phdr(find_locals, load);
    if (load->locals_size == 0)
        return false;
    symbols[RUBY_API_VERSION] = (uintptr_t)ruby_api_version;
    symbols[RUBY_ISEQ_CLASS] = (uintptr_t)&rb_cISeq;
    return true;
}

static enum pprofd_trace_result trace(const struct runtime_load *published, struct note_slot *notes,
                                      struct pprofd_trace *request)
{
    tracers_read_ahead(request);
    const struct ruby_load *const load = (const struct ruby_load *)published;
    const struct ruby ruby = {&ruby_layouts[load->layout], load, &hints, notes};
    return ruby_trace(&ruby, request);
}

const struct host_part ruby_host_part = {.find_linked = find_linked, .trace = trace};
