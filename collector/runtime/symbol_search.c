#include "collector/runtime/symbol_search.h"

#include "collector/unwind/elf_file.h"

static bool open_module(const struct address_space *space, const struct placement *placement,
                        struct elf_file *file)
{
    struct module *const module = modules_get(space->modules, placement->module);
    return module && placement->is_elf && elf_file_open(file, modules_file(space->modules, module));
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
    const struct module *const module = modules_get(space->modules, placement->module);
    if (!module)
        return 0;
    uint64_t *const value = &search->modules[placement->module].value;
    if (search->modules[placement->module].serial != module->info.serial) {
        struct elf_file file;
        search->modules[placement->module].serial = module->info.serial;
        *value = !open_module(space, placement, &file) ? 0
                 : variable_size ? elf_file_find_variable(&file, name, variable_size)
                                 : elf_file_find_export(&file, name);
    }
    return *value ? *value + placement->bias : 0;
}
