#include "collector/runtime/php/jit.h"

#include "collector/unwind/function_range.h"

#include <string.h>

enum { PLACES_TRIED = 4 };

/* Opcache's is shared memory that has no file. PCRE's JIT uses private memory. */
bool php_jit_owns(const struct address_space *space, uint32_t number)
{
    const struct module *const module = modules_get(space->modules, number);
    return module && module->info.kind == MODULE_ANONYMOUS &&
           (strcmp(module->info.path, "[zero]") == 0 ||
            strcmp(module->info.path, "[anon_hugepage]") == 0);
}

size_t php_jit_claim(const struct address_space *space, struct pprofd_range *ranges,
                     size_t capacity)
{
    const struct placement *const placements = space->placements.data;
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        if (count < capacity && php_jit_owns(space, placements[i].module))
            ranges[count++] = (struct pprofd_range){placements[i].start,
                                                    placements[i].limit - placements[i].start};
    return count;
}

/* An address at which the loop has all of its frame, as it has anywhere but on its way in or out.
 */
static uint64_t find_body(struct unwinder *unwinder, const struct placement *code, uint64_t loop,
                          struct rule *rule)
{
    const struct function_range function = function_range_find(unwinder, code, loop);
    uint64_t body = 0;
    for (uint64_t i = 1; function.start && i <= PLACES_TRIED; i++) {
        const uint64_t address =
            function.start + (function.limit - function.start) * i / (PLACES_TRIED + 1);
        const struct rule found = unwinder_rule(unwinder, code, address, false);
        if (found.kind == RULE_FRAME && found.base != REGISTER_EXTRA &&
            (body == 0 || found.frame_offset > rule->frame_offset)) {
            body = address;
            *rule = found;
        }
    }
    return body;
}

/* A few stubs do move the stack pointer. There, the loop's return address is not in its place. */
enum pprofd_trace_result php_jit_step(struct unwinder *unwinder, uint64_t loop,
                                      struct pprofd_trace *trace)
{
    const struct address_space *const space = &unwinder->space;
    const struct placement *const code = address_space_find(space, loop, space->generation);
    struct rule rule = {0};
    const uint64_t body = code ? find_body(unwinder, code, loop, &rule) : 0;
    const uint64_t base = rule.base == REGISTER_SP ? trace->registers->sp : trace->registers->fp;
    const uint64_t slot = base + (uint64_t)(rule.frame_offset + rule.return_offset);
    uintptr_t caller;
    if (body == 0 || trace->read_stack(trace, slot, &caller) < 0 || caller < code->start ||
        caller >= code->limit)
        return PPROFD_TRACE_EMPTY;
    trace->registers->pc = body + 1; /* as a return address */
    return PPROFD_TRACE_SUCCESS;
}
