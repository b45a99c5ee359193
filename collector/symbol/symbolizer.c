/* The cache of answers, and the budget for each module's indexes. Answers are worth most, so
 * trimming drops indexes first, from the module that has gone longest without a new address. */
#include "collector/symbol/symbolizer.h"

#include "collector/base/clock.h"
#include "collector/symbol/module_names.h"
#include "collector/symbol/pool.h"

#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

enum {
    KEPT_BYTES_MAX = 8 << 20,  /* between profiles */
    IDLE_BYTES_MAX = 64 << 20, /* during one, for the modules not being asked about */
    OPEN_MODULES_MAX = 8,      /* each with up to three descriptors */
    INDEXED_MODULES_MAX = 256,
};

struct known_module {
    TAILQ_ENTRY(known_module) recency; /* listed while it has `names` */
    struct module_names *names;
    size_t closed_bytes; /* what `names` holds; 0 if it has been used since it was closed */
    struct module_history history;
    uint64_t places_stamp;
    uint64_t checked_round;
    uint32_t edition; /* answers from an earlier one are out of date */
};

struct answer {
    const struct known_module *module;
    uint64_t offset;
    uint32_t edition;
    uint16_t count;
    bool hurried;
    bool provisional;
    struct symbol_line lines[];
};

struct symbolizer {
    module_opener *open_module;
    void *context;
    uint64_t round; /* counts trims, from 1 */
    struct pool pool;
    struct word_map modules;  /* by serial */
    struct word_map answers;  /* by a hash of serial and offset */
    struct word_map readable; /* by the address of a system name in the pool */
    TAILQ_HEAD(, known_module) recent;
};

static const struct symbol_line no_memory = {"[unnamed: out of memory]", "", "", 0, 0};

struct symbolizer *symbolizer_new(module_opener *open_module, void *context)
{
    struct symbolizer *const symbolizer = malloc(sizeof(*symbolizer));
    if (!symbolizer)
        return NULL;
    *symbolizer = (struct symbolizer){.open_module = open_module, .context = context, .round = 1};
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

/* Leaves the first `open_count` modules open, and keeps those indexes that fit in `budget`. */
static void limit_modules(struct symbolizer *symbolizer, size_t open_count, size_t budget)
{
    size_t count = 0;
    for (struct known_module *known = TAILQ_FIRST(&symbolizer->recent), *next; known;
         known = next) {
        next = TAILQ_NEXT(known, recency);
        size_t bytes = known->closed_bytes ? known->closed_bytes : module_names_bytes(known->names);
        if (bytes > budget || (count >= open_count && !known->closed_bytes)) {
            module_names_close(known->names, budget);
            bytes = known->closed_bytes = module_names_bytes(known->names);
        }
        if (bytes > budget || count >= INDEXED_MODULES_MAX) {
            drop_indexes(symbolizer, known);
        } else {
            budget -= bytes;
            count++;
        }
    }
}

static size_t answer_bytes(const struct symbolizer *symbolizer)
{
    return pool_bytes(&symbolizer->pool) + word_map_bytes(&symbolizer->modules) +
           word_map_bytes(&symbolizer->answers) + word_map_bytes(&symbolizer->readable);
}

static void drop_everything(struct symbolizer *symbolizer)
{
    limit_modules(symbolizer, 0, 0);
    pool_free(&symbolizer->pool);
    word_map_free(&symbolizer->modules);
    word_map_free(&symbolizer->answers);
    word_map_free(&symbolizer->readable);
}

void symbolizer_trim(struct symbolizer *symbolizer)
{
    symbolizer->round++;
    if (answer_bytes(symbolizer) > KEPT_BYTES_MAX)
        drop_everything(symbolizer);
    limit_modules(symbolizer, 0, KEPT_BYTES_MAX - answer_bytes(symbolizer));
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (symbolizer)
        drop_everything(symbolizer);
    free(symbolizer);
}

size_t symbolizer_bytes(const struct symbolizer *symbolizer)
{
    size_t bytes = answer_bytes(symbolizer);
    for (const struct known_module *known = TAILQ_FIRST(&symbolizer->recent); known;
         known = TAILQ_NEXT(known, recency))
        bytes += module_names_bytes(known->names);
    return bytes;
}

/* Once a trim, notices a debug package that was installed since, or a file that can now be
 * opened, so that better names need no restart. */
static void check_for_better_files(struct symbolizer *symbolizer, struct known_module *known,
                                   const struct module_info *module)
{
    known->checked_round = symbolizer->round;
    CLEANUP(close_fd)
    const int fd = known->history.unreadable
                       ? symbolizer->open_module(symbolizer->context, module->serial)
                       : -1;
    if (fd >= 0 || debug_places_stamp(module, known->history.link.name) != known->places_stamp) {
        drop_indexes(symbolizer, known);
        known->edition++;
    }
}

static struct known_module *find_module(struct symbolizer *symbolizer,
                                        const struct module_info *module)
{
    struct known_module *known = word_map_get_pointer(&symbolizer->modules, module->serial);
    if (known) {
        if (known->checked_round != symbolizer->round)
            check_for_better_files(symbolizer, known, module);
        return known;
    }
    known = pool_allocate(&symbolizer->pool, sizeof(*known));
    if (!known || word_map_set(&symbolizer->modules, module->serial, (uintptr_t)known) < 0)
        return NULL;
    known->checked_round = symbolizer->round;
    return known;
}

static bool resolve(struct symbolizer *symbolizer, struct known_module *known,
                    const struct module_info *module, uint64_t offset, int64_t deadline_ns,
                    struct resolution *resolution)
{
    const bool fresh = !known->names;
    if (known != TAILQ_FIRST(&symbolizer->recent)) {
        if (fresh)
            known->names =
                module_names_new(&known->history, symbolizer->open_module, symbolizer->context);
        else
            TAILQ_REMOVE(&symbolizer->recent, known, recency);
        if (!known->names)
            return false;
        limit_modules(symbolizer, OPEN_MODULES_MAX - 1, IDLE_BYTES_MAX);
        TAILQ_INSERT_HEAD(&symbolizer->recent, known, recency);
    }
    known->closed_bytes = 0;
    module_names_resolve(known->names, module, offset, deadline_ns, resolution);
    if (fresh)
        known->places_stamp = debug_places_stamp(module, known->history.link.name);
    return true;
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

static bool keep_line(struct symbolizer *symbolizer, const struct resolution *resolution,
                      uint32_t index, struct symbol_line *line)
{
    const struct source_frame *const frame = &resolution->frames[index];
    line->line = frame->line;
    line->start_line = frame->start_line;
    line->file = frame->file ? pool_string(&symbolizer->pool, frame->file) : "";
    line->name = line->system_name = pool_string(&symbolizer->pool, frame->name);
    if (line->name && !(resolution->is_unnamed && index + 1 == resolution->count))
        line->name = keep_readable(symbolizer, line->system_name);
    if (line->name && resolution->is_stub) {
        line->name = keep_stub_name(symbolizer, line->name);
        line->system_name = keep_stub_name(symbolizer, line->system_name);
    }
    return line->name && line->system_name && line->file;
}

static struct answer *work_out(struct symbolizer *symbolizer, struct known_module *known,
                               const struct module_info *module, uint64_t offset,
                               int64_t deadline_ns)
{
    struct resolution resolution;
    if (!resolve(symbolizer, known, module, offset, deadline_ns, &resolution))
        return NULL;
    struct answer *const answer = pool_allocate(
        &symbolizer->pool, sizeof(*answer) + resolution.count * sizeof(*answer->lines));
    if (!answer)
        return NULL;
    *answer = (struct answer){known,
                              offset,
                              known->edition,
                              (uint16_t)resolution.count,
                              resolution.hurried,
                              resolution.provisional};
    for (uint32_t i = 0; i < resolution.count; i++)
        if (!keep_line(symbolizer, &resolution, i, &answer->lines[i]))
            return NULL;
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

static bool still_serves(const struct answer *answer, const struct known_module *known,
                         uint64_t offset, int64_t deadline_ns)
{
    return answer && answer->module == known && answer->offset == offset &&
           answer->edition == known->edition && !answer->provisional &&
           (!answer->hurried || monotonic_ns() >= deadline_ns);
}

struct symbol symbolizer_find(struct symbolizer *symbolizer, const struct module_info *module,
                              uint64_t offset, int64_t deadline_ns)
{
    const bool anonymous = module->kind == MODULE_ANONYMOUS;
    if (anonymous)
        offset = 0;
    struct known_module *const known = find_module(symbolizer, module);
    if (!known)
        return (struct symbol){.lines = &no_memory, .count = 1};
    const uint64_t key = hash_word(module->serial) ^ offset;
    const struct answer *answer = word_map_get_pointer(&symbolizer->answers, key);
    if (!still_serves(answer, known, offset, deadline_ns)) {
        answer = anonymous ? name_anonymous(symbolizer, known, module)
                           : work_out(symbolizer, known, module, offset, deadline_ns);
        if (!answer)
            return (struct symbol){.lines = &no_memory, .count = 1};
        /* If this fails, the answer is worked out again next time. */
        word_map_set(&symbolizer->answers, key, (uintptr_t)answer);
    }
    return (struct symbol){answer->lines, answer->count, answer->hurried};
}
