/* The cache of answers, and the budget for each module's indexes. Answers are worth most, so
 * trimming drops indexes first, from the module that has gone longest without a new address. */
#include "collector/symbol/symbolizer.h"

#include "collector/base/clock.h"
#include "collector/symbol/deadline.h"
#include "collector/symbol/module_names.h"
#include "collector/symbol/pool.h"
#include "collector/symbol/spare_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

enum {
    KEPT_BYTES_MAX = 8 << 20,  /* between profiles */
    IDLE_BYTES_MAX = 64 << 20, /* during one, for the modules not being asked about */
    SMALL_MODULE_BYTES = 16 << 20,
    OPEN_MODULES_MAX = 8, /* each with up to four descriptors */
    INDEXED_MODULES_MAX = 256,
    SPARE_MEMORY_SHARE = 4,
    BUDGET_BYTES_MIN = 1 << 20,
};

#define BUDGET_BYTES_MAX ((size_t)BY_WORD_SIZE(4096, 512) * MIB)
#define MEASURE_INTERVAL_NS (250 * MILLISECOND_NS)
/* Rare addresses would otherwise add to the indexes for hours. Those of DWARF units go at each
 * sweep, and all of a module's once it has long had no new address. */
#define SWEEP_INTERVAL_NS (120 * SECOND_NS)
#define UNUSED_NS_MAX (300 * SECOND_NS)
/* New addresses come in bursts, and inflating a section again for each would cost more. */
#define RESTING_LOADED_NS (3 * SECOND_NS)
#define RESTING_TRIM_INTERVAL_NS (60 * SECOND_NS)
/* How long symbol tables may take past a deadline. Only absurd files come near it. */
#define OVERTIME_NS (3 * SECOND_NS)
#define HURRIED_OVERTIME_NS (SECOND_NS / 2)

struct known_module {
    TAILQ_ENTRY(known_module) recency; /* listed while it has `names` */
    struct module_names *names;
    bool loaded; /* `names` has been used since it was last unloaded */
    struct module_history history;
    int64_t used_ns; /* when it last had a new address */
    uint64_t places_stamp;
    uint64_t checked_round;
    uint64_t checked_cache_round;
    uint32_t edition; /* answers from an earlier one are out of date */
};

struct answer {
    const struct known_module *module;
    uint64_t offset;
    uint32_t edition;
    uint16_t count;
    uint8_t shortfall;
    struct symbol_line lines[];
};

struct symbolizer {
    struct names_context context;
    struct memory_gauge gauge;
    int64_t measured_ns; /* when the budget's limit was set; 0 before the first time */
    int64_t swept_ns;
    int64_t trimmed_ns;
    struct budget budget;
    struct budget answer_budget;
    int64_t deadline_ns; /* the last that was given */
    int64_t overtime_ns; /* spent on look-ups that began after it */
    uint64_t round;      /* counts trims, from 1 */
    uint64_t cache_round;
    uint64_t download_count; /* when that began */
    struct pool pool;
    struct word_map modules;  /* by serial */
    struct word_map answers;  /* by a hash of serial and offset */
    struct word_map readable; /* by the address of a system name in the pool */
    TAILQ_HEAD(, known_module) recent;
};

static const struct symbol_line no_memory_line = {"[unnamed: out of memory]", "", "", 0, 0};
static const struct symbol no_memory = {&no_memory_line, 1, SHORTFALL_NO_MEMORY};

struct symbolizer *symbolizer_new(module_opener *open_module, void *context)
{
    struct symbolizer *const symbolizer = malloc(sizeof(*symbolizer));
    if (!symbolizer)
        return NULL;
    const int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct budget *const answers = &symbolizer->answer_budget;
    *symbolizer = (struct symbolizer){.context = {open_module, context, proc, &symbolizer->budget},
                                      .gauge = memory_gauge_make(proc),
                                      .swept_ns = monotonic_ns(),
                                      .answer_budget.parent = &symbolizer->budget,
                                      .round = 1,
                                      .pool = pool_empty(answers),
                                      .modules.budget = answers,
                                      .answers.budget = answers,
                                      .readable.budget = answers};
    TAILQ_INIT(&symbolizer->recent);
    return symbolizer;
}

static void drop_indexes(struct symbolizer *symbolizer, struct known_module *known)
{
    if (!known->names)
        return;
    TAILQ_REMOVE(&symbolizer->recent, known, recency);
    module_names_free(known->names);
    known->names = NULL;
}

/* Leaves the first `loaded_count` modules as they are, and keeps the indexes that fit `room`. */
static void limit_modules(struct symbolizer *symbolizer, size_t loaded_count, size_t room)
{
    size_t count = 0;
    for (struct known_module *known = TAILQ_FIRST(&symbolizer->recent), *next; known;
         known = next) {
        next = TAILQ_NEXT(known, recency);
        if (module_names_bytes(known->names) > room || (count >= loaded_count && known->loaded)) {
            module_names_unload(known->names, room);
            known->loaded = false;
        }
        const size_t bytes = module_names_bytes(known->names);
        if (bytes > room || count >= INDEXED_MODULES_MAX) {
            drop_indexes(symbolizer, known);
        } else {
            room -= bytes;
            count++;
        }
    }
}

/* What naming holds already counts as spare, or the limit would fall as it was approached. */
static void measure_memory(struct symbolizer *symbolizer)
{
    const int64_t now_ns = monotonic_ns();
    if (symbolizer->measured_ns != 0 && now_ns - symbolizer->measured_ns < MEASURE_INTERVAL_NS)
        return;
    struct budget *const budget = &symbolizer->budget;
    const uint64_t spare = memory_gauge_spare(&symbolizer->gauge);
    const uint64_t share = spare / SPARE_MEMORY_SHARE + budget->used / SPARE_MEMORY_SHARE;
    budget->limit = (size_t)MINIMUM(MAXIMUM(share, BUDGET_BYTES_MIN), BUDGET_BYTES_MAX);
    symbolizer->measured_ns = now_ns;
    if (budget->used > budget->limit)
        limit_modules(symbolizer, 0, 0);
}

static void drop_everything(struct symbolizer *symbolizer)
{
    limit_modules(symbolizer, 0, 0);
    pool_free(&symbolizer->pool);
    word_map_free(&symbolizer->modules);
    word_map_free(&symbolizer->answers);
    word_map_free(&symbolizer->readable);
}

void symbolizer_check_cache(struct symbolizer *symbolizer)
{
    symbolizer->cache_round++;
    symbolizer->download_count = debug_cache_count_downloads();
}

struct missing_file symbolizer_missing_file(const struct symbolizer *symbolizer,
                                            const struct module_info *module)
{
    const struct known_module *const known =
        word_map_get_pointer(&symbolizer->modules, module->serial);
    return known ? known->history.missing : (struct missing_file){0};
}

void symbolizer_close_files(struct symbolizer *symbolizer)
{
    if (debug_cache_count_downloads() != symbolizer->download_count)
        symbolizer_check_cache(symbolizer);
    for (struct known_module *known = TAILQ_FIRST(&symbolizer->recent); known;
         known = TAILQ_NEXT(known, recency))
        module_names_close_files(known->names);
}

static void unload_small(struct symbolizer *symbolizer, int64_t unused_since_ns)
{
    for (struct known_module *known = TAILQ_FIRST(&symbolizer->recent); known;
         known = TAILQ_NEXT(known, recency)) {
        if (!known->loaded || known->used_ns > unused_since_ns ||
            module_names_bytes(known->names) > SMALL_MODULE_BYTES)
            continue;
        module_names_unload(known->names, SIZE_MAX);
        known->loaded = false;
    }
}

void symbolizer_unload_small(struct symbolizer *symbolizer)
{
    unload_small(symbolizer, INT64_MAX);
}

static void sweep(struct symbolizer *symbolizer)
{
    const int64_t now_ns = monotonic_ns();
    if (now_ns - symbolizer->swept_ns < SWEEP_INTERVAL_NS)
        return;
    symbolizer->swept_ns = now_ns;
    for (struct known_module *known = TAILQ_FIRST(&symbolizer->recent), *next; known;
         known = next) {
        next = TAILQ_NEXT(known, recency);
        if (now_ns - known->used_ns > UNUSED_NS_MAX)
            drop_indexes(symbolizer, known);
        else
            module_names_unload(known->names, 0);
    }
}

void symbolizer_trim(struct symbolizer *symbolizer)
{
    symbolizer->round++;
    symbolizer->trimmed_ns = monotonic_ns();
    symbolizer_check_cache(symbolizer);
    symbolizer->overtime_ns = 0;
    measure_memory(symbolizer);
    const size_t kept = MINIMUM(KEPT_BYTES_MAX, symbolizer->budget.limit / 4);
    if (symbolizer->answer_budget.used > kept)
        drop_everything(symbolizer);
    sweep(symbolizer);
    limit_modules(symbolizer, 0, kept - symbolizer->answer_budget.used);
}

void symbolizer_rest(struct symbolizer *symbolizer)
{
    const int64_t now_ns = monotonic_ns();
    if (now_ns - symbolizer->trimmed_ns > RESTING_TRIM_INTERVAL_NS)
        symbolizer_trim(symbolizer);
    else
        unload_small(symbolizer, now_ns - RESTING_LOADED_NS);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    drop_everything(symbolizer);
    close_fd(&symbolizer->context.proc);
    free(symbolizer);
}

size_t symbolizer_bytes(void)
{
    return budget_used_by_all();
}

/* Once a trim, notices a debug package that was installed since, so that better names need no
 * restart. It looks in the debuginfod cache more often. */
static void check_for_better_files(struct symbolizer *symbolizer, struct known_module *known,
                                   const struct module_info *module)
{
    if (missing_file_has_arrived(&known->history.missing) ||
        (known->checked_round != symbolizer->round &&
         debug_places_stamp(symbolizer->context.proc, module, known->history.link.name) !=
             known->places_stamp)) {
        drop_indexes(symbolizer, known);
        known->history.missing = (struct missing_file){0};
        known->edition++;
    }
    known->checked_round = symbolizer->round;
    known->checked_cache_round = symbolizer->cache_round;
}

static struct known_module *find_module(struct symbolizer *symbolizer,
                                        const struct module_info *module)
{
    struct known_module *known = word_map_get_pointer(&symbolizer->modules, module->serial);
    if (known) {
        if (known->checked_cache_round != symbolizer->cache_round)
            check_for_better_files(symbolizer, known, module);
        return known;
    }
    measure_memory(symbolizer);
    known = pool_allocate(&symbolizer->pool, sizeof(*known));
    if (!known || word_map_set(&symbolizer->modules, module->serial, (uintptr_t)known) < 0)
        return NULL;
    known->checked_round = symbolizer->round;
    known->checked_cache_round = symbolizer->cache_round;
    return known;
}

/* Makes it the first of the recent modules. */
static bool bring_forward(struct symbolizer *symbolizer, struct known_module *known)
{
    if (known != TAILQ_FIRST(&symbolizer->recent)) {
        if (known->names)
            TAILQ_REMOVE(&symbolizer->recent, known, recency);
        /* When memory is short, the others keep an eighth of it at most. */
        limit_modules(symbolizer, OPEN_MODULES_MAX - 1,
                      MINIMUM(IDLE_BYTES_MAX, symbolizer->budget.limit / 8));
        if (!known->names)
            known->names = module_names_new(&symbolizer->context, &known->history);
        if (!known->names)
            return false;
        TAILQ_INSERT_HEAD(&symbolizer->recent, known, recency);
    }
    known->loaded = true;
    return true;
}

static void resolve(struct symbolizer *symbolizer, struct known_module *known,
                    const struct module_info *module, uint64_t offset, int64_t deadline_ns,
                    struct resolution *resolution)
{
    if (deadline_ns != symbolizer->deadline_ns)
        symbolizer->overtime_ns = 0;
    symbolizer->deadline_ns = deadline_ns;
    measure_memory(symbolizer);
    const bool fresh = !known->names;
    const bool too_late =
        symbolizer->overtime_ns >= (deadline_is_hurried() ? HURRIED_OVERTIME_NS : OVERTIME_NS);
    if (too_late || !bring_forward(symbolizer, known)) {
        resolution_by_offset(module, offset, resolution);
        resolution->shortfall = too_late ? SHORTFALL_NO_TIME : SHORTFALL_NO_MEMORY;
        return;
    }
    const int64_t start_ns = known->used_ns = monotonic_ns();
    const bool is_overtime = deadline_has_passed(deadline_ns);
    module_names_resolve(known->names, module, offset, deadline_ns, resolution);
    if (is_overtime)
        symbolizer->overtime_ns += monotonic_ns() - start_ns;
    if (fresh)
        known->places_stamp =
            debug_places_stamp(symbolizer->context.proc, module, known->history.link.name);
}

static const char *keep_readable(struct symbolizer *symbolizer, const char *system_name)
{
    const char *name = word_map_get_pointer(&symbolizer->readable, (uintptr_t)system_name);
    if (name)
        return name;
    char text[SYMBOL_NAME_MAX];
    readable_name(system_name, text);
    name = pool_string(&symbolizer->pool, text);
    if (name)
        word_map_set(&symbolizer->readable, (uintptr_t)system_name, (uintptr_t)name);
    return name;
}

static const char *keep_stub_name(struct symbolizer *symbolizer, const char *target)
{
    char text[SYMBOL_NAME_MAX + sizeof("@plt")];
    snprintf(text, sizeof(text), "%s@plt", target);
    return pool_string(&symbolizer->pool, text);
}

static bool keep_line(struct symbolizer *symbolizer, const struct symbol_line *from, bool is_stub,
                      struct symbol_line *line)
{
    struct pool *const pool = &symbolizer->pool;
    *line = *from;
    line->file = pool_string(pool, from->file);
    line->system_name = pool_string(pool, from->system_name);
    if (!line->file || !line->system_name)
        return false;
    line->name =
        from->name ? pool_string(pool, from->name) : keep_readable(symbolizer, line->system_name);
    if (line->name && is_stub) {
        line->name = keep_stub_name(symbolizer, line->name);
        line->system_name = keep_stub_name(symbolizer, line->system_name);
    }
    return line->name && line->system_name;
}

static bool says_the_same(const struct answer *answer, const struct resolution *resolution)
{
    return answer && answer->shortfall == resolution->shortfall &&
           answer->count == resolution->count && answer->lines->line == resolution->lines->line &&
           strcmp(answer->lines->system_name, resolution->lines->system_name) == 0;
}

/* `earlier` is an answer whose shortfall may have passed, or null. */
static const struct answer *work_out(struct symbolizer *symbolizer, struct known_module *known,
                                     const struct module_info *module, uint64_t offset,
                                     int64_t deadline_ns, const struct answer *earlier)
{
    struct resolution resolution;
    resolve(symbolizer, known, module, offset, deadline_ns, &resolution);
    if (says_the_same(earlier, &resolution))
        return earlier;
    struct answer *const answer = pool_allocate(
        &symbolizer->pool, sizeof(*answer) + resolution.count * sizeof(*answer->lines));
    if (!answer)
        return earlier;
    *answer = (struct answer){known, offset, known->edition, (uint16_t)resolution.count,
                              resolution.shortfall};
    for (uint32_t i = 0; i < resolution.count; i++)
        if (!keep_line(symbolizer, &resolution.lines[i], resolution.is_stub, &answer->lines[i]))
            return earlier;
    return answer;
}

/* One answer serves a whole anonymous mapping. */
static struct answer *name_anonymous(struct symbolizer *symbolizer,
                                     const struct known_module *known,
                                     const struct module_info *module)
{
    const char *const name =
        pool_string(&symbolizer->pool, module->path[0] ? module->path : "[anonymous]");
    struct answer *const answer =
        pool_allocate(&symbolizer->pool, sizeof(*answer) + sizeof(*answer->lines));
    if (!name || !answer)
        return NULL;
    *answer = (struct answer){.module = known, .edition = known->edition, .count = 1};
    answer->lines[0] = (struct symbol_line){.name = name, .system_name = name, .file = ""};
    return answer;
}

static bool still_serves(const struct answer *answer, int64_t deadline_ns)
{
    return answer->shortfall == SHORTFALL_NO_TIME ? deadline_has_passed(deadline_ns)
                                                  : !shortfall_may_pass(answer->shortfall);
}

struct symbol symbolizer_find(struct symbolizer *symbolizer, const struct module_info *module,
                              uint64_t offset, int64_t deadline_ns)
{
    const bool anonymous = module->kind == MODULE_ANONYMOUS;
    if (anonymous)
        offset = 0;
    struct known_module *const known = find_module(symbolizer, module);
    if (!known)
        return no_memory;
    const uint64_t key = hash_word(module->serial) ^ offset;
    const struct answer *answer = word_map_get_pointer(&symbolizer->answers, key);
    if (answer &&
        (answer->module != known || answer->offset != offset || answer->edition != known->edition))
        answer = NULL;
    if (!answer || !still_serves(answer, deadline_ns)) {
        answer = anonymous ? name_anonymous(symbolizer, known, module)
                           : work_out(symbolizer, known, module, offset, deadline_ns, answer);
        if (!answer)
            return no_memory;
        /* If this fails, the answer is worked out again next time. */
        word_map_set(&symbolizer->answers, key, (uintptr_t)answer);
    }
    return (struct symbol){answer->lines, answer->count, answer->shortfall};
}
