#include "collector/runtime/php/runtime.h"

#include "collector/runtime/php/php.h"
#include "collector/runtime/tracers.h"

#pragma GCC visibility push(default)
extern const char execute_ex[] __attribute__((weak));
extern const char executor_globals[] __attribute__((weak));
extern const char module_registry[] __attribute__((weak));
extern const char zend_ce_generator[] __attribute__((weak));
#pragma GCC visibility pop

/* The low half of the address of a PHP's globals, and its version. Any thread finds the same, so
 * the order is relaxed. */
static _Atomic uint64_t known_api;

static bool find_linked(uint64_t symbols[RUNTIME_SYMBOLS_MAX], struct runtime_load *load)
{
    if (!execute_ex || !executor_globals || !module_registry || !zend_ce_generator)
        return false;
    symbols[PHP_LOOP] = (uintptr_t)execute_ex;
    symbols[PHP_GLOBALS] = (uintptr_t)executor_globals;
    symbols[PHP_MODULES] = (uintptr_t)module_registry;
    symbols[PHP_GENERATOR_CLASS] = (uintptr_t)zend_ce_generator;
    for (size_t i = 0; i < PHP_SYMBOLS; i++)
        ((struct php_load *)load)->symbols[i] = symbols[i];
    return true;
}

static enum pprofd_trace_result trace(const struct runtime_load *published, struct note_slot *notes,
                                      struct pprofd_trace *request)
{
    tracers_read_ahead(request);
    const struct php_load *const load = (const struct php_load *)published;
    const uint64_t owner = load->symbols[PHP_GLOBALS] << 32;
    uint64_t known = atomic_load_explicit(&known_api, memory_order_relaxed);
    if ((known ^ owner) >> 32 != 0 || !php_find_layout((uint32_t)known)) {
        known = owner | php_read_api(load, request);
        atomic_store_explicit(&known_api, known, memory_order_relaxed);
    }
    return php_trace(load, php_find_layout((uint32_t)known), notes, request);
}

const struct host_part php_host_part = {.find_linked = find_linked, .trace = trace};
