#include "collector/runtime/unproven.h"

#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/unwind/elf_file.h"

/* A module is a runtime's if it exports the symbol, or has the section. */
static const struct sign {
    const char *name, *symbol, *section;
} signs[BUILT_IN_COUNT] = {
    [BUILT_IN_CPYTHON] = {"Python", .symbol = "PyEval_EvalCode"},
    [BUILT_IN_GO] = {"Go", .section = ".go.buildinfo"},
    [BUILT_IN_HOTSPOT] = {"Java", .symbol = "gHotSpotVMStructs"},
    [BUILT_IN_LUAJIT] = {"LuaJIT", .symbol = "luaJIT_setmode"},
    [BUILT_IN_PERL] = {"Perl", .symbol = "Perl_runops_standard"},
    [BUILT_IN_PHP] = {"PHP", .symbol = "execute_ex"},
    [BUILT_IN_V8] = {"V8", .symbol = "_ZN2v88internal7Version6major_E"},
    [BUILT_IN_RUBY] = {"Ruby", .symbol = "ruby_api_version"},
};

struct finder {
    uint64_t searched; /* a hash of the address space as it was then */
    bool found;
};

static bool has_section(struct runtime_view view, const struct placement *placement,
                        const char *name)
{
    struct modules *const modules = view.process->space->modules;
    struct module *const module = modules_get(modules, placement->module);
    if (!module || !placement->is_elf)
        return false;
    uint64_t *const found = &view.search->modules[placement->module].value;
    if (view.search->modules[placement->module].serial != module->info.serial) {
        struct elf_file file;
        ElfW(Shdr) section;
        view.search->modules[placement->module].serial = module->info.serial;
        *found = elf_file_open(&file, modules_file(modules, module)) &&
                 elf_file_section_named(&file, name, &section);
    }
    return *found;
}

static void refresh(struct runtime_view view)
{
    struct finder *const finder = view.state;
    const struct sign *const sign = &signs[view.number];
    const struct address_space *const space = view.process->space;
    const struct placement *const placements = space->placements.data;
    const uint64_t searched = runtime_hash_code(view);
    if (finder->searched == searched)
        return;
    *finder = (struct finder){searched, false};
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        finder->found |= sign->symbol ? symbol_search_in(view.search, space, &placements[i],
                                                         sign->symbol, 0) != 0
                                      : has_section(view, &placements[i], sign->section);
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    struct reason comment;
    if (!((const struct finder *)view.state)->found)
        return;
    explain(&comment, 0,
            "process %d runs %s, which pprofd does not read on " ARCH_NAME
            ": only native frames are shown, and stacks may lack callers",
            view.process->pid, signs[view.number].name);
    take(context, comment.text);
}

const struct runtime unproven_runtime = {
    .state_size = sizeof(struct finder),
    .refresh = refresh,
    .explain = explain_gaps,
};
