#include "collector/unwind/address_space.h"

#include "collector/base/access.h"
#include "collector/base/time_budget.h"
#include "collector/unwind/descriptor_search.h"
#include "collector/unwind/elf_file.h"
#include "collector/unwind/instruction.h"
#include "collector/unwind/moved_text.h"
#include "collector/unwind/program_name.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

enum { DEPARTED_MAX = 64, PLACEMENTS_MAX = 16384, SCAN_NS_MAX = 2 * SECOND_NS };

enum { SCORE_TRUSTED = 16, SCORE_MAX = 64, SCORE_PENALTY = 4 };

static const char vdso_name[] = "[vdso]";

static int open_if_mapped(int directory, const char *path, const struct mapping *mapping)
{
    CLEANUP(access_close) int fd = file_open(directory, path);
    struct file_identity identity;
    return fd >= 0 && file_identity_read(fd, &identity) && identity.inode == mapping->inode
               ? take_fd(&fd)
               : -1;
}

static int open_by_path(const struct address_space *space, const struct mapping *mapping)
{
    return file_open(space->root, mapping->path + (space->root != AT_FDCWD));
}

int address_space_open_mapped(const struct address_space *space, const struct mapping *mapping)
{
    char path[96];
    int fd = open_if_mapped(space->root, mapping->path + (space->root != AT_FDCWD), mapping);
    if (fd < 0) {
        (void)snprintf(path, sizeof path, "%s/exe", space->directory);
        fd = open_if_mapped(space->proc, path, mapping);
    }
    if (fd < 0) {
        (void)snprintf(path, sizeof path, "%d/map_files/%" PRIx64 "-%" PRIx64, space->pid,
                       mapping->start, mapping->limit);
        fd = open_if_mapped(space->proc, path, mapping);
    }
    return fd;
}

/* Some file systems give a mapping another inode number than its file. */
static int open_same_build(const struct address_space *space, const struct mapping *mapping,
                           const struct elf_layout *loaded)
{
    CLEANUP(access_close) int fd = loaded->build_id_size > 0 ? open_by_path(space, mapping) : -1;
    struct elf_layout layout;
    return fd >= 0 && elf_layout_read((struct elf_source){.fd = fd}, &layout) == 0 &&
                   layout.build_id_size == loaded->build_id_size &&
                   memcmp(layout.build_id, loaded->build_id, layout.build_id_size) == 0
               ? take_fd(&fd)
               : -1;
}

/* Every process has the same vDSO, so ours serves for one whose memory is closed to us, or gone. */
static struct process_memory memory_of(const struct address_space *space, const char *path,
                                       uint64_t start)
{
    if (space->is_own || strcmp(path, vdso_name) != 0)
        return space->memory;
    return (struct process_memory){.tid = gettid(), .shift = getauxval(AT_SYSINFO_EHDR) - start};
}

/* Reads the layout and bias. Returns the file, if there is one to be had. */
static int examine(const struct address_space *space, const struct mapping *mapping,
                   uint64_t header_address, struct placement *placement)
{
    const bool has_file = mapping->path[0] == '/';
    if (!has_file && strcmp(mapping->path, vdso_name) != 0)
        return -1;
    CLEANUP(access_close) int fd = has_file ? address_space_open_mapped(space, mapping) : -1;
    const struct elf_source source = {fd, memory_of(space, mapping->path, mapping->start),
                                      header_address};
    placement->is_elf =
        elf_layout_read(source, &placement->layout) == 0 &&
        elf_layout_bias(&placement->layout, mapping->start, mapping->offset, &placement->bias) == 0;
    if (!placement->is_elf)
        return -1;
    placement->layout_from_file = fd >= 0;
    if (fd < 0 && has_file)
        fd = open_same_build(space, mapping, &placement->layout);
    return fd >= 0 || !has_file ? take_fd(&fd) : descriptor_search(space, mapping);
}

static void name_anonymous(const struct mapping *mapping, struct module_info *info)
{
    const char *const name = mapping->path[0] ? mapping->path : "anon";
    *info = (struct module_info){.kind = MODULE_ANONYMOUS, .limit = 1ULL << FRAME_OFFSET_BITS};
    (void)snprintf(info->path, sizeof info->path, name[0] == '[' ? "%s" : "[%s]",
                   name[0] == '/' ? strrchr(name, '/') + 1 : name);
}

/* A static executable has no .eh_frame_hdr, unless its linker was asked for one. */
static void add_loose_tables(struct address_space *space, const struct placement *placement, int fd)
{
    struct elf_file file;
    ElfW(Shdr) header;
    CLEANUP(buffer_free) struct buffer bytes = {0};
    if (!elf_file_open(&file, fd) || !elf_file_section_named(&file, ".eh_frame", &header) ||
        header.sh_size == 0 || header.sh_size > LOOSE_TABLES_BYTES_MAX ||
        !buffer_extend(&bytes, header.sh_size) ||
        !elf_file_read(&file, header.sh_offset, bytes.data, bytes.size))
        return;
    const struct eh_frame_section section = {bytes.data, bytes.size, header.sh_addr,
                                             .bias = placement->bias};
    loose_tables_add(&space->loose_tables, &section, placement->start);
}

/* Profiles show a module at one address. Of a library that the profiler has loaded too, that should
 * be the host's copy, which came first and so lies higher. A scan goes upwards. */
static void prefer_higher_copy(struct address_space *space, uint32_t number,
                               const struct module_info *info)
{
    struct module *const module = modules_get(space->modules, number);
    const struct placement *const placed = space->placements.data;
    for (size_t i = 0; module && i < BUFFER_COUNT(&space->placements, struct placement); i++)
        if (placed[i].module == number && placed[i].start == module->info.start) {
            module->info.start = info->start;
            module->info.limit = info->limit;
            module->info.bias = info->bias;
        }
}

/* `around` may be null. */
static struct placement place(struct address_space *space, const struct mapping *mapping,
                              uint64_t header_address, const struct surroundings *around)
{
    struct placement placement = {.start = mapping->start,
                                  .limit = mapping->limit,
                                  .offset = mapping->offset,
                                  .inode = mapping->inode,
                                  .first_generation = space->trusted_generation};
    struct moved_text moved;
    int fd = around ? moved_text_find(space, around, &moved) : -1;
    if (fd >= 0) {
        placement.is_elf = placement.layout_from_file = true;
        placement.layout = moved.layout;
        placement.bias = moved.bias;
        mapping = &moved.original;
    } else {
        fd = examine(space, mapping, header_address, &placement);
    }
    struct file_identity identity = {0};
    struct module_info info = {.kind = MODULE_ELF,
                               .start = mapping->start,
                               .limit = mapping->limit,
                               .file_offset = mapping->offset,
                               .bias = placement.bias,
                               .build_id_size = placement.layout.build_id_size};
    if (!placement.is_elf) {
        name_anonymous(mapping, &info);
    } else {
        memcpy(info.build_id, placement.layout.build_id, sizeof info.build_id);
        (void)snprintf(info.path, sizeof info.path, "%s", mapping->path);
        program_name_find(space, mapping, info.started_as);
        if (fd < 0 || !file_identity_read(fd, &identity))
            identity.size = (int64_t)(info.build_id_size ? 0 : mapping->inode);
    }
    if (placement.is_elf && !placement.layout.eh_frame_header)
        add_loose_tables(space, &placement, fd);
    placement.module = modules_acquire(space->modules, &info, &identity, fd);
    if (placement.is_elf && space->generation == 0)
        prefer_higher_copy(space, placement.module, &info);
    /* A library with no file may be unloaded before anyone asks for its names. */
    if (mapping->path[0] == '/' || !space->is_own)
        address_space_open(space, &placement, true);
    return placement;
}

void address_space_open(struct address_space *space, const struct placement *placement,
                        bool or_image)
{
    struct module *const module = modules_get(space->modules, placement->module);
    if (!module || !placement->is_elf || modules_file(space->modules, module) >= 0 ||
        placement->gone)
        return;
    if (module->identity.inode) {
        const struct mapping mapping = {.start = placement->start,
                                        .limit = placement->limit,
                                        .inode = module->identity.inode,
                                        .path = module->info.path};
        const int fd = address_space_open_mapped(space, &mapping);
        modules_give_file(space->modules, module, fd < 0 ? descriptor_search(space, &mapping) : fd);
    }
    if (module->fd < 0 && or_image) {
        const bool whole = strcmp(module->info.path, vdso_name) == 0;
        const int fd = elf_layout_copy_image(
            &placement->layout, memory_of(space, module->info.path, placement->start),
            placement->bias, whole ? placement->limit - placement->start : 0);
        modules_give_file(space->modules, module, fd);
    }
}

static void depart(struct address_space *space, struct placement placement)
{
    if (placement.is_elf)
        rule_cache_forget(&space->rules, placement.start, placement.limit);
    if (placement.is_elf && !placement.layout.eh_frame_header)
        loose_tables_remove(&space->loose_tables, &placement.start, 1);
    if (BUFFER_COUNT(&space->departed, struct placement) == DEPARTED_MAX) {
        modules_unpin(space->modules, ((const struct placement *)space->departed.data)->module);
        buffer_remove(&space->departed, 0, sizeof placement);
    }
    placement.gone = true;
    if (buffer_append(&space->departed, &placement, sizeof placement) == 0)
        modules_pin(space->modules, placement.module);
    modules_release(space->modules, placement.module);
}

/* An inode number says little once a library may have been unloaded and its file rewritten. */
static bool is_still_there(const struct address_space *space, const struct placement *placement,
                           const struct mapping *mapping)
{
    if (placement->start != mapping->start || placement->limit != mapping->limit ||
        placement->offset != mapping->offset || placement->inode != mapping->inode)
        return false;
    const struct module *const module = modules_get(space->modules, placement->module);
    struct file_identity now;
    return !module || !module->identity.inode || module->fd < 0 ||
           (file_identity_read(module->fd, &now) &&
            memcmp(&now, &module->identity, sizeof now) == 0);
}

static void publish(struct address_space *space)
{
    uint64_t bounds[2 * GENERATED_RANGES_MAX];
    size_t count = 0;
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        if (placements[i].is_elf || space->generated_has_tables ||
            !address_space_trusts_frame_pointers(space) ||
            claims_find(&space->claims, placements[i].start, placements[i].limit))
            continue;
        if (count > 0 && bounds[count - 1] == placements[i].start) {
            bounds[count - 1] = placements[i].limit;
        } else if (count < COUNT_OF(bounds)) {
            bounds[count++] = placements[i].start;
            bounds[count++] = placements[i].limit;
        }
    }
    rule_cache_set_generated(&space->rules, bounds, (uint32_t)count / 2);
    rule_cache_set_generation(&space->rules, space->generation);
}

void address_space_set_claims(struct address_space *space, const struct claim *claims, size_t count)
{
    const size_t size = count * sizeof *claims;
    if (size == space->claims.size && (size == 0 || memcmp(claims, space->claims.data, size) == 0))
        return;
    const struct placement *const placements = space->placements.data;
    for (const struct claim *claim = claims; claim < claims + count; claim++)
        for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
            if (placements[i].is_elf && claim->start < placements[i].limit &&
                claim->limit > placements[i].start)
                rule_cache_forget(&space->rules, claim->start, claim->limit);
    space->claims.size = 0;
    if (count > 0)
        (void)buffer_append(&space->claims, claims, size);
    if (space->scanned_ns != 0)
        publish(space);
}

void address_space_set_generated_has_tables(struct address_space *space, bool has_tables)
{
    if (space->generated_has_tables == has_tables)
        return;
    space->generated_has_tables = has_tables;
    if (space->scanned_ns != 0)
        publish(space);
}

bool address_space_trusts_frame_pointers(const struct address_space *space)
{
    return !arch_convention.has_decoder || space->frame_pointer_score >= SCORE_TRUSTED;
}

void address_space_judge_frame_pointers(struct address_space *space, bool is_kept)
{
    const bool trusted = address_space_trusts_frame_pointers(space);
    space->frame_pointer_score = is_kept ? MINIMUM(space->frame_pointer_score + 1, SCORE_MAX)
                                         : MAXIMUM(space->frame_pointer_score - SCORE_PENALTY, 0);
    if (trusted != address_space_trusts_frame_pointers(space))
        publish(space);
}

/* Lists the struct mapping of each line that has a file or code. */
static int list_mappings(char *text, struct buffer *list)
{
    struct mapping mapping;
    for (uint64_t vvar_limit = 0; proc_next_mapping(&text, &mapping);) {
        /* gVisor gives the vDSO no name, but puts it right after its data. */
        if (mapping.start == vvar_limit && mapping.path[0] == '\0')
            mapping.path = vdso_name;
        vvar_limit = strcmp(mapping.path, "[vvar]") == 0 ? mapping.limit : 0;
        if ((mapping.executable || mapping.inode) &&
            buffer_append(list, &mapping, sizeof mapping) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void merge(struct address_space *space, const struct buffer *list, uint32_t generation)
{
    CLEANUP(buffer_free) struct buffer before = space->placements;
    const struct placement *const old = before.data;
    const size_t old_count = BUFFER_COUNT(&before, struct placement);
    size_t next = 0;
    space->placements = (struct buffer){0};

    const struct mapping *const first = list->data;
    const size_t count = BUFFER_COUNT(list, struct mapping);
    struct mapping header = {0};
    struct time_budget budget = time_budget_begin(SCAN_NS_MAX);
    for (size_t i = 0; i < count; i++) {
        const struct mapping mapping = first[i];
        if (mapping.offset == 0 && mapping.readable)
            header = mapping;
        if (!mapping.executable || mapping.start >> FRAME_OFFSET_BITS ||
            BUFFER_COUNT(&space->placements, struct placement) == PLACEMENTS_MAX)
            continue;
        while (next < old_count && old[next].start <= mapping.start &&
               !is_still_there(space, &old[next], &mapping))
            depart(space, old[next++]);
        const bool is_known = next < old_count && old[next].start == mapping.start;
        /* A new one may cost a copy of megabytes. What is left waits for the next scan. */
        if (!is_known && !space->is_own && !time_budget_allows(&budget))
            continue;
        struct placement placement =
            is_known ? old[next++]
                     : place(space, &mapping, header.inode == mapping.inode ? header.start : 0,
                             &(struct surroundings){first, i, count});
        placement.last_generation = generation;
        if (buffer_append(&space->placements, &placement, sizeof placement) < 0)
            depart(space, placement);
    }
    while (next < old_count)
        depart(space, old[next++]);
}

int address_space_read_maps(const struct address_space *space, struct buffer *text)
{
    return space->maps >= 0 ? proc_read_again(space->maps, text)
                            : proc_read(space->proc, text, "%s/maps", space->directory);
}

int address_space_scan(struct address_space *space, uint32_t generation)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const int64_t began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    space->scanned_ns = monotonic_ns();
    int error = address_space_read_maps(space, &text);
    if (error == 0 && text.size == 0)
        error = -ESRCH;
    CLEANUP(buffer_free) struct buffer list = {0};
    if (error == 0)
        error = list_mappings(text.data, &list);
    if (error < 0)
        return error;
    merge(space, &list, generation);
    space->generation = generation;
    publish(space);
    space->scan_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;
    return 0;
}

/* JITs make parts of their own mappings executable over and over. */
static bool is_part_of(const struct placement *placement, const struct mapping *mapping)
{
    return !placement->is_elf && placement->inode == mapping->inode &&
           placement->start <= mapping->start && mapping->limit <= placement->limit;
}

void address_space_add(struct address_space *space, const struct mapping *mapping)
{
    struct buffer *const list = &space->placements;
    size_t index = 0;
    while (index < BUFFER_COUNT(list, struct placement)) {
        const struct placement *const old = (const struct placement *)list->data + index;
        if (is_part_of(old, mapping) || moved_text_replaces(space, old, mapping))
            return;
        if (old->start >= mapping->limit)
            break;
        if (old->limit <= mapping->start) {
            index++;
            continue;
        }
        depart(space, *old);
        buffer_remove(list, index * sizeof *old, sizeof *old);
    }
    const size_t count = BUFFER_COUNT(list, struct placement);
    space->generation++;
    if (mapping->start >> FRAME_OFFSET_BITS || count == PLACEMENTS_MAX ||
        !buffer_extend(list, sizeof(struct placement)))
        return;
    struct placement *const at = (struct placement *)list->data + index;
    memmove(at + 1, at, (count - index) * sizeof *at);
    *at = place(space, mapping, mapping->start - mapping->offset, NULL);
}

/* Samples that are still to be read may be in what has gone, so that stays known until the next
 * generation, and whatever has taken its place stays unknown. */
void address_space_prune(struct address_space *space)
{
    struct placement *const placements = space->placements.data;
    const uint32_t generation = space->generation + 1;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        placements[i].last_generation = generation;
    space->trusted_generation = generation + 1;
    address_space_scan(space, generation);
    space->trusted_generation = 0;
}

void address_space_clear(struct address_space *space)
{
    address_space_free(space);
    rule_cache_forget(&space->rules, 0, UINT64_MAX);
    space->scanned_ns = monotonic_ns();
    space->frame_pointer_score = 0;
    space->generation++;
}

void address_space_inherit(struct address_space *space, const struct address_space *parent,
                           uint32_t generation)
{
    if (parent->scanned_ns == 0 ||
        buffer_append(&space->placements, parent->placements.data, parent->placements.size) < 0)
        return;
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        struct module *const module = modules_get(space->modules, placements[i].module);
        if (!module)
            continue;
        modules_acquire(space->modules, &module->info, &module->identity, -1);
        if (placements[i].is_elf && !placements[i].layout.eh_frame_header)
            add_loose_tables(space, &placements[i], modules_file(space->modules, module));
    }
    space->generation = generation;
    space->scanned_ns = parent->scanned_ns;
    space->generated_has_tables = parent->generated_has_tables;
    space->frame_pointer_score = parent->frame_pointer_score;
    publish(space);
}

static const struct placement *find_present(const struct address_space *space, uint64_t address)
{
    const struct placement *const placements = space->placements.data;
    size_t low = 0, high = BUFFER_COUNT(&space->placements, struct placement);
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (address < placements[middle].start)
            high = middle;
        else if (address >= placements[middle].limit)
            low = middle + 1;
        else
            return &placements[middle];
    }
    return NULL;
}

const struct placement *address_space_find(const struct address_space *space, uint64_t address,
                                           uint32_t generation)
{
    const struct placement *const present = find_present(space, address);
    if (present && generation >= space->generation && generation >= present->first_generation)
        return present;
    const struct placement *const departed = space->departed.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->departed, struct placement); i++)
        if (address >= departed[i].start && address < departed[i].limit &&
            generation >= departed[i].first_generation && generation <= departed[i].last_generation)
            return &departed[i];
    return present && generation >= present->first_generation ? present : NULL;
}

static void drop_all(struct address_space *space, struct buffer *placements,
                     void (*drop)(struct modules *modules, uint32_t number))
{
    for (size_t i = 0; i < BUFFER_COUNT(placements, struct placement); i++)
        drop(space->modules, ((const struct placement *)placements->data)[i].module);
    buffer_free(placements);
}

void address_space_free(struct address_space *space)
{
    drop_all(space, &space->placements, modules_release);
    drop_all(space, &space->departed, modules_unpin);
    loose_tables_free(&space->loose_tables);
    buffer_free(&space->claims);
    kept_code_free(&space->kept_code);
    space->scanned_ns = 0;
}
