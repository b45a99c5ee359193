#include "collector/runtime/symbol_search.h"

#include "collector/unwind/elf_file.h"

static bool open_module(const struct address_space *space, const struct placement *placement,
                        struct elf_file *file)
{
    struct module *const module = modules_get(space->modules, placement->module);
    return module && placement->is_elf && elf_file_open(file, modules_file(space->modules, module));
}

/* Every module is asked for a symbol of each runtime, and nearly all have none. */
static bool may_export(const struct address_space *space, struct module *module, const char *name)
{
    const int fd = modules_file(space->modules, module);
    struct elf_file file;
    if (!module->has_read_exports && elf_file_open(&file, fd)) {
        module->exports = elf_file_export_filter(&file);
        module->has_read_exports = true;
    }
    return export_filter_passes(&module->exports, fd, name);
}

uint64_t placement_find_export(const struct address_space *space, const struct placement *placement,
                               const char *name)
{
    struct elf_file file;
    const uint64_t value =
        open_module(space, placement, &file) ? elf_file_find_export(&file, name) : 0;
    return value ? value + placement->bias : 0;
}

uint64_t placement_find_variable(const struct address_space *space,
                                 const struct placement *placement, const char *name, uint64_t size)
{
    struct elf_file file;
    const uint64_t value =
        open_module(space, placement, &file) ? elf_file_find_variable(&file, name, size) : 0;
    return value ? value + placement->bias : 0;
}

uint64_t symbol_search_in(struct symbol_search *search, const struct address_space *space,
                          const struct placement *placement, const char *name,
                          uint64_t variable_size)
{
    struct module *const module = modules_get(space->modules, placement->module);
    if (!module || !placement->is_elf)
        return 0;
    uint64_t *const value = &search->modules[placement->module].value;
    if (search->modules[placement->module].serial != module->info.serial) {
        search->modules[placement->module].serial = module->info.serial;
        *value = 0;
        struct elf_file file;
        if ((variable_size || may_export(space, module, name)) &&
            open_module(space, placement, &file))
            *value = variable_size ? elf_file_find_variable(&file, name, variable_size)
                                   : elf_file_find_export(&file, name);
    }
    return *value ? *value + placement->bias : 0;
}
