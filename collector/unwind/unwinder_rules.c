/* Finding the rule for an address: in the cache, in a module's tables, or from the code. */
#include "collector/unwind/unwinder_rules.h"

#include "collector/base/access.h"
#include "collector/base/clock.h"
#include "collector/unwind/code_reader.h"
#include "collector/unwind/code_rules.h"
#include "collector/unwind/debug_frame.h"
#include "collector/unwind/file_rules.h"
#include "collector/unwind/function_range.h"
#include "collector/unwind/sframe.h"
#include "collector/unwind/untabled.h"

#include <errno.h>
#include <string.h>

/* What every linker writes: version 1, a 4-byte pointer and count, and 4-byte relative entries. */
struct eh_frame_header {
    uint8_t version;
    uint8_t pointer_encoding;
    uint8_t count_encoding;
    uint8_t table_encoding;
    int32_t pointer;
    uint32_t count;
};

enum { ENCODING_UDATA4 = 0x03, ENCODING_DATAREL_SDATA4 = 0x3b };

/* Reads the file if we have it, since the module may be unloaded at any moment. Whatever is in no
 * segment of the file reads as zero. */
static bool load_page(const struct address_space *space, const struct placement *placement,
                      struct module *module, uint64_t address, uint8_t bytes[IMAGE_PAGE_BYTES])
{
    memset(bytes, 0, IMAGE_PAGE_BYTES);
    const int fd = modules_file(space->modules, module);
    if (fd < 0 || !module->identity.inode)
        if (!placement->gone &&
            process_read(space->memory, placement->bias + address, bytes, IMAGE_PAGE_BYTES) > 0)
            return true;
    for (uint32_t i = 0; i < placement->layout.segment_count; i++) {
        const struct segment *const segment = &placement->layout.segments[i];
        const uint64_t start = MAXIMUM(address, segment->address);
        const uint64_t limit =
            MINIMUM(address + IMAGE_PAGE_BYTES, segment->address + segment->file_size);
        if (start < limit &&
            access_read_file(fd, bytes + (start - address), limit - start,
                             (off_t)(segment->offset + start - segment->address)) <= 0)
            return false;
    }
    return true;
}

/* The page, or else the one that has gone unread the longest. The searches for neighbouring
 * functions take one path through a table, so none of its pages may displace another. */
static size_t find_page(const struct image_pages *images, uint64_t serial, uint64_t address)
{
    const struct image_page *const pages = images->pages;
    size_t oldest = images->latest;
    for (size_t turn = 0; turn < IMAGE_PAGES; turn++) {
        const size_t i = (images->latest + turn) % IMAGE_PAGES;
        if (pages[i].serial == serial && pages[i].address == address)
            return i;
        if (pages[i].last_read < pages[oldest].last_read)
            oldest = i;
    }
    return oldest;
}

bool unwinder_read(struct unwinder *unwinder, const struct placement *placement, uint64_t address,
                   void *bytes, size_t size)
{
    struct module *const module = modules_get(unwinder->space.modules, placement->module);
    if (!placement->is_elf && unwinder->reads_kept_code)
        return kept_code_read(&unwinder->space.kept_code, address, bytes, size);
    if (!module || !placement->is_elf)
        return !placement->gone &&
               process_read(unwinder->space.memory, address, bytes, size) == size;
    for (uint64_t at = address - placement->bias; size > 0;) {
        const uint64_t first = at / IMAGE_PAGE_BYTES * IMAGE_PAGE_BYTES;
        struct image_pages *const images = &unwinder->images;
        images->latest = find_page(images, module->info.serial, first);
        struct image_page *const page = &images->pages[images->latest];
        page->last_read = ++images->reads;
        if (page->serial != module->info.serial || page->address != first) {
            page->serial = 0;
            page->address = first;
            if (!load_page(&unwinder->space, placement, module, first,
                           images->bytes[images->latest]))
                return false;
            page->serial = module->info.serial;
        }
        const size_t part = MINIMUM(size, first + IMAGE_PAGE_BYTES - at);
        memcpy(bytes, images->bytes[images->latest] + (at - first), part);
        bytes = (uint8_t *)bytes + part;
        at += part;
        size -= part;
    }
    return true;
}

enum { NEIGHBOURHOOD_BYTES = 4096, SETTLED_COLD_SAMPLES = 32, SETTLED_NS = 500 * MILLISECOND_NS };

/* For one stack. The rules that are left out are read for a later one. */
enum { WALK_INSTRUCTIONS_MAX = 8 * READ_INSTRUCTIONS_MAX, WALK_RULES_READ_MAX = 32 };

struct table_source {
    struct unwinder *unwinder;
    const struct placement *placement;
    uint64_t wanted;
    struct rule rule; /* at `wanted` */
    uint64_t first;   /* the function's first address */
    /* The first row waits until it is known whether it is the only one. */
    struct function_range held;
    struct rule held_rule;
    uint32_t rows;
    struct debug_frame_source debug_frame;
};

static bool read_bytes(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct table_source *const source = context;
    return unwinder_read(source->unwinder, source->placement, address, bytes, size);
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
    return read_bytes(context, address, word, sizeof *word);
}

static struct unwind_tables find_tables(struct table_source *source, uint64_t address)
{
    const struct placement *const placement = source->placement;
    struct unwind_tables tables = {
        .start = placement->bias + placement->layout.start,
        .limit = placement->bias + placement->layout.limit,
        .search_base = placement->bias + placement->layout.eh_frame_header,
        .read = read_word,
        .context = source,
    };
    struct eh_frame_header header;
    if (placement->layout.eh_frame_header &&
        unwinder_read(source->unwinder, placement, tables.search_base, &header, sizeof header) &&
        header.version == 1 && header.count_encoding == ENCODING_UDATA4 &&
        header.table_encoding == ENCODING_DATAREL_SDATA4) {
        tables.search_table = tables.search_base + sizeof header;
        tables.search_count = header.count;
    } else if (!placement->gone || !placement->is_elf) {
        loose_tables_find(&source->unwinder->space.loose_tables, address, &tables);
    }
    const struct address_space *const space = &source->unwinder->space;
    source->debug_frame =
        (struct debug_frame_source){space->modules, modules_get(space->modules, placement->module),
                                    space->root, placement->bias};
    if (placement->is_elf && source->debug_frame.module)
        tables.debug_frame = &source->debug_frame;
    return tables;
}

void unwinder_teach(struct unwinder *unwinder, const struct placement *placement, uint64_t start,
                    uint64_t limit, const struct rule *rule)
{
    /* Generated code can be replaced at any moment, with no new generation to say so. */
    if (placement->gone || !placement->is_elf || claims_find(&unwinder->space.claims, start, limit))
        return;
    rule_cache_add(&unwinder->space.rules, MAXIMUM(start, placement->start),
                   MINIMUM(limit, placement->limit), rule);
    unwinder->counters->values[COUNTER_RULES_LEARNED]++;
}

void unwinder_share(struct unwinder *unwinder, const struct placement *placement, uint64_t start,
                    uint64_t limit, const struct rule *rule)
{
    unwinder_teach(unwinder, placement, start, limit, rule);
    if (unwinder->file_rules && !placement->gone && placement->is_elf)
        file_rules_add(unwinder->file_rules, unwinder->space.modules, placement,
                       MAXIMUM(start, placement->start), MINIMUM(limit, placement->limit), rule);
}

static void teach(const struct table_source *source, uint64_t start, uint64_t limit,
                  const struct rule *rule)
{
    unwinder_share(source->unwinder, source->placement, start, limit, rule);
}

/* What was learned for another process. As in learn_neighbours, one that lasts is taught more. */
static struct rule recall(struct unwinder *unwinder, const struct placement *placement,
                          uint64_t address)
{
    const struct rule rule =
        file_rules_find(unwinder->file_rules, unwinder->space.modules, placement, address);
    if (rule.kind == RULE_UNKNOWN || placement->gone)
        return rule;
    const int64_t now_ns = monotonic_ns();
    if (unwinder->first_recall_ns == 0)
        unwinder->first_recall_ns = now_ns;
    file_rules_teach(unwinder->file_rules, &unwinder->space, placement, address,
                     now_ns - unwinder->first_recall_ns < SETTLED_NS ? PIECE_BYTES
                                                                     : NEIGHBOURHOOD_BYTES);
    return rule;
}

static void take_row(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    struct table_source *const source = context;
    teach(source, start, limit, rule);
    source->first = MINIMUM(source->first, start);
    if (source->wanted >= start && source->wanted < limit) {
        source->rule = *rule;
        teach(source, source->wanted, source->wanted + 1, rule);
    }
}

static void receive_row(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    struct table_source *const source = context;
    if (source->rows++ == 0) {
        source->held = (struct function_range){start, limit};
        source->held_rule = *rule;
        return;
    }
    if (source->rows == 2)
        take_row(source, source->held.start, source->held.limit, &source->held_rule);
    take_row(source, start, limit, rule);
}

/* A table that the code contradicts counts as none. */
static int learn(struct table_source *source, uint64_t address)
{
    const struct placement *const placement = source->placement;
    const struct unwinder *const unwinder = source->unwinder;
    source->first = UINT64_MAX;
    source->rows = 0;
    if (unwinder->learn_from_runtime &&
        unwinder->learn_from_runtime(unwinder->context, placement, address, take_row, source) == 0)
        return 0;
    const struct unwind_tables tables = find_tables(source, address);
    int error = unwinder->reader->learn(&tables, address, receive_row, source);
    if (error == -ENOENT && placement->is_elf && placement->layout.sframe) {
        const struct sframe_section section = {placement->bias + placement->layout.sframe,
                                               read_bytes, source};
        error = sframe_learn(&section, address, receive_row, source);
    }
    if (source->rows != 1)
        return error;
    if (source->held_rule.kind == RULE_FRAME && source->held_rule.base == REGISTER_SP &&
        source->held_rule.frame_offset == arch_convention.at_entry.frame_offset &&
        untabled_contradicts(source->unwinder, placement, source->held))
        return -ENOENT;
    take_row(source, source->held.start, source->held.limit, &source->held_rule);
    return error;
}

uint64_t unwinder_tabled_function(struct unwinder *unwinder, const struct placement *placement,
                                  uint64_t address)
{
    struct table_source source = {.unwinder = unwinder, .placement = placement};
    return learn(&source, address) == 0 && source.first != UINT64_MAX ? source.first : 0;
}

static void pick_row(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    struct table_source *const source = context;
    if (source->wanted >= start && source->wanted < limit)
        source->rule = *rule;
}

struct rule unwinder_tabled_rule(struct unwinder *unwinder, const struct placement *placement,
                                 uint64_t address)
{
    struct table_source source = {unwinder, placement, .wanted = address};
    const struct unwind_tables tables = find_tables(&source, address);
    return unwinder->reader->learn(&tables, address, pick_row, &source) == 0 ? source.rule
                                                                             : (struct rule){0};
}

/* A path may go on into a function whose own table has been read. */
static void receive_read_rule(void *context, uint64_t start, uint64_t limit,
                              const struct rule *rule)
{
    const struct table_source *const source = context;
    const uint8_t known = rule_cache_find(source->unwinder->space.rules.cache, limit - 1)->kind;
    if (known == RULE_UNKNOWN || known == RULE_UNTABLED)
        teach(source, start, limit, rule);
}

static struct rule rule_without_table(struct table_source *source, bool interrupted)
{
    const uint64_t next = source->wanted + !interrupted;
    uint64_t target;
    /* A function's first instruction that follows no call was planted, as by makecontext. */
    if (!interrupted && source->placement->is_elf &&
        !untabled_follows_call(source->unwinder, source->placement, next, &target) &&
        learn(source, next) == 0 && source->first == next)
        return (struct rule){.kind = RULE_ENTRY};
    return untabled_rule(source->unwinder, source->placement, next, interrupted, receive_read_rule,
                         source);
}

/* Functions that are linked side by side tend to run together, so a process that has shown that it
 * will go on being sampled learns them together. */
static void learn_neighbours(struct unwinder *unwinder, const struct placement *placement,
                             uint64_t address)
{
    const uint64_t block = address / NEIGHBOURHOOD_BYTES * NEIGHBOURHOOD_BYTES;
    const uint64_t first = MAXIMUM(block, placement->start);
    struct table_source source = {.unwinder = unwinder, .placement = placement};
    for (uint64_t limit = MINIMUM(block + NEIGHBOURHOOD_BYTES, placement->limit); limit > first;) {
        limit = function_range_find(unwinder, placement, limit - 1).start;
        if (limit >= first &&
            rule_cache_find(unwinder->space.rules.cache, limit)->kind == RULE_UNKNOWN &&
            learn(&source, limit) == -EINVAL)
            return;
    }
}

static void learn_neighbours_if_settled(struct unwinder *unwinder,
                                        const struct placement *placement, uint64_t address)
{
    if (!placement->gone &&
        unwinder->counters->values[COUNTER_SAMPLES_COLD] >= SETTLED_COLD_SAMPLES)
        learn_neighbours(unwinder, placement, address);
}

void unwinder_learn_table(struct unwinder *unwinder, const struct placement *placement,
                          uint64_t address)
{
    struct table_source source = {unwinder, placement, .wanted = address};
    if (!arch_code_rules && !unwinder_claim(unwinder, address) &&
        rule_cache_find(unwinder->space.rules.cache, address)->kind == RULE_UNKNOWN &&
        learn(&source, address) != -ENOENT)
        learn_neighbours(unwinder, placement, address);
}

static struct rule native_rule(struct unwinder *unwinder, const struct placement *placement,
                               uint64_t address, bool interrupted)
{
    struct table_source source = {unwinder, placement, .wanted = address};
    if (!placement->gone)
        source.rule = *rule_cache_find(unwinder->space.rules.cache, address);
    if (source.rule.kind == RULE_UNKNOWN && placement->is_elf && unwinder->file_rules)
        source.rule = recall(unwinder, placement, address);
    if (source.rule.kind != RULE_UNKNOWN && source.rule.kind != RULE_IRREGULAR)
        return source.rule;
    if (arch_code_rules)
        return source.rule.kind == RULE_IRREGULAR
                   ? source.rule
                   : arch_code_rules->read(unwinder, placement, address, interrupted);
    if (!placement->is_elf)
        return learn(&source, address) == -ENOENT ? rule_without_table(&source, interrupted)
                                                  : source.rule;

    uint8_t code[CODE_WINDOW_BYTES];
    if (!interrupted && unwinder_read(unwinder, placement, address + 1, code, sizeof code) &&
        arch_is_signal_return(code))
        source.rule = (struct rule){.kind = RULE_SIGNAL};
    else if (source.rule.kind != RULE_UNKNOWN)
        return source.rule;
    else if (learn(&source, address) != -ENOENT)
        learn_neighbours_if_settled(unwinder, placement, address);
    else if (arch_convention.has_decoder && unwinder->rules_read++ >= WALK_RULES_READ_MAX)
        return (struct rule){.kind = RULE_UNTABLED};
    else
        source.rule = rule_without_table(&source, interrupted);
    teach(&source, address, address + 1, &source.rule);
    return source.rule;
}

struct rule unwinder_rule(struct unwinder *unwinder, const struct placement *placement,
                          uint64_t address, bool interrupted)
{
    return unwinder_claim(unwinder, address)
               ? (struct rule){.kind = RULE_CLAIMED}
               : native_rule(unwinder, placement, address, interrupted);
}

void unwinder_begin_walk(struct unwinder *unwinder)
{
    unwinder->instructions_left = WALK_INSTRUCTIONS_MAX;
    unwinder->rules_read = 0;
}

static int step_natively(struct unwinder *unwinder, const struct placement *placement,
                         const struct rule *rule, uint32_t generation, struct walk *walk)
{
    const int end = walker_step(walk, rule);
    if (end != WALK_MISS)
        return end;
    const uint64_t address = cursor_address(&walk->cursor);
    walk_add(walk, address);
    if (rule->kind == RULE_UNTABLED && arch_code_rules) /* the walk may read no more */
        return MARKER_TRUNCATED;
    if (rule->kind == RULE_UNTABLED)
        return untabled_step(unwinder, placement, generation, walk);
    if (rule->kind != RULE_IRREGULAR)
        return MARKER_BAD_UNWIND_INFO;
    struct table_source source = {.unwinder = unwinder, .placement = placement};
    const struct unwind_tables tables = find_tables(&source, address);
    return unwinder->reader->step(&tables, &walk->cursor, walk->stack);
}

int unwinder_step(struct unwinder *unwinder, const struct placement *placement,
                  const struct rule *rule, uint32_t generation, struct walk *walk)
{
    if (rule->kind != RULE_CLAIMED || walk->count >= STACK_FRAMES_MAX)
        return step_natively(unwinder, placement, rule, generation, walk);
    const uint64_t address = cursor_address(&walk->cursor);
    const int end =
        unwinder->steerer->step(unwinder->steerer, unwinder_claim(unwinder, address), walk);
    if (end != WALK_MISS)
        return end;
    const struct rule native = native_rule(unwinder, placement, address, walk->cursor.interrupted);
    return step_natively(unwinder, placement, &native, generation, walk);
}
