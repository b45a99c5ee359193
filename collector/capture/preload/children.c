#include "collector/capture/preload/children.h"

#include "collector/base/libc.h"
#include "collector/base/program_file.h"
#include "collector/base/raw_syscall.h"
#include "collector/base/say.h"
#include "collector/capture/preload/environment.h"
#include "collector/capture/preload/fd_path.h"
#include "collector/capture/preload/preload_list.h"
#include "collector/capture/preload/seccomp.h"
#include "collector/capture/preload/spawn_directory.h"
#include "collector/capture/preload/state.h"
#include "collector/channel/family_key.h"

#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <string.h>
#include <sys/stat.h>

/* Where execvp looks if PATH is not set. */
#define DEFAULT_PATH (IS_GLIBC ? "/bin:/usr/bin" : "/usr/local/bin:/bin:/usr/bin")

struct verdict {
    enum preload_form form;
    bool absent;     /* so that a search of PATH goes on */
    bool is_program; /* that the kernel is likely to run */
    bool is_go;
    bool privileged; /* worked out only where it matters */
};

static enum preload_form form_for(int fd, const struct program_file *program, bool supervised)
{
    const enum preload_form form = preload_form_for(program, preload_list_directory(), supervised);
    if (form != PRELOAD_GLIBC)
        return form;
    /* Its own options would replace ours; see sanitizers.c. */
    if (program->needs_address_sanitizer &&
        program_file_has_symbol(fd, program, "__asan_default_options"))
        return PRELOAD_NOTHING;
    return program->needs_sanitizer ? PRELOAD_MAIN_LIBRARY : PRELOAD_GLIBC;
}

/* For a descriptor from O_PATH, which cannot be read. */
static int open_again(int fd)
{
    char path[FD_PATH_MAX];
    fd_path(fd, path);
    return program_file_open(AT_FDCWD, path);
}

/* Follows scripts to the program that will run. */
static struct verdict judge_file(int working_directory, int directory, const char *path,
                                 bool supervised)
{
    char interpreter[PROGRAM_LINE_MAX];
    struct program_file program;
    for (int depth = 0; depth <= PROGRAM_INTERPRETERS_MAX; depth++) {
        const bool is_open = path[0] == '\0' && directory != working_directory;
        const bool is_readable = is_open && program_file_read(directory, &program) == 0;
        CLEANUP(program_file_close)
        const int opened = is_readable ? -EEXIST
                           : is_open   ? open_again(directory)
                                       : program_file_open(directory, path);
        if (!is_open && (opened == -ENOENT || opened == -ENOTDIR))
            return (struct verdict){.form = PRELOAD_FOR_GLIBC_ONLY, .absent = true};
        if (!is_readable && (opened < 0 || program_file_read(opened, &program) < 0))
            break;
        if (program.kind != PROGRAM_SCRIPT && program.kind != PROGRAM_UNKNOWN)
            return (struct verdict){
                .form = form_for(is_readable ? directory : opened, &program, supervised),
                .absent = program.kind == PROGRAM_LINKER_MISSING,
                .is_program = program.kind != PROGRAM_LINKER_MISSING &&
                              program.kind != PROGRAM_CUT_SHORT &&
                              program.kind != PROGRAM_NOT_EXECUTABLE,
                .is_go = program.is_go,
                .privileged = preload_list_needs_search() && program_file_privileges(path)};
        program_file_take_interpreter(&program, interpreter);
        directory = working_directory;
        path = interpreter;
    }
    return (struct verdict){.form = PRELOAD_NOTHING};
}

static struct verdict judge_candidate(int working_directory, const char *directory, size_t length,
                                      const char *name, bool supervised)
{
    char path[length + strlen(name) + 2];
    stpcpy(stpcpy(mempcpy(path, directory, length), length > 0 ? "/" : ""), name);
    raw_stat status = {0};
    const bool runs = RAW_SYSCALL(CALL_FSTATAT, working_directory, path, &status, 0) == 0 &&
                      S_ISREG(status.st_mode) &&
                      RAW_SYSCALL(SYS_faccessat, working_directory, path, X_OK) == 0;
    return runs ? judge_file(working_directory, working_directory, path, supervised)
                : (struct verdict){.absent = true};
}

static struct verdict judge_by_search(int working_directory, const char *name, bool supervised)
{
    char *const *const variable = environment_find(environ, "PATH");
    const char *next = variable ? *variable + strlen("PATH=") : DEFAULT_PATH;
    for (bool more = strlen(name) <= NAME_MAX; more; next++) {
        const size_t length = strcspn(next, ":");
        const struct verdict verdict =
            judge_candidate(working_directory, next, MINIMUM(length, PATH_MAX), name, supervised);
        if (!verdict.absent)
            return verdict;
        next += length;
        more = *next == ':';
    }
    return (struct verdict){.form = PRELOAD_FOR_GLIBC_ONLY, .absent = true};
}

/* The port may be about to close, and the user would not know why. */
static void warn_of_leaving(const char *path, char *const environment[])
{
    /* Valgrind's tools are static, but run their program with the library. */
    if (!profiled_freely() || library.pid != library.founder_pid ||
        environment_find(environment, "VALGRIND_LAUNCHER"))
        return;
    static const char start[] = "no longer profiling this process: ";
    static const char end[] = " cannot load the library; `pprofd run --supervise` can follow it";
    const size_t length = strnlen(path, NAME_MAX);
    char text[sizeof start + length + sizeof end];
    stpcpy(mempcpy(stpcpy(text, start), path, length), end);
    say(STDERR_FILENO, text);
}

/* So that a supervisor looks for it at once. */
static void announce_foreign_program(void)
{
    if (library.running && !is_confined())
        library.agent->call(CALL_FOREIGN_PROGRAM, 0);
}

static struct preload_choice choose(const struct child *child, char *const environment[])
{
    /* A filter might kill us for looking at the file, or the child for starting a profiler. With
     * that variable, as from ldd, the dynamic linker only lists the program's libraries. */
    if (seccomp_forbids_children() || environment_find(environment, "LD_TRACE_LOADED_OBJECTS"))
        return (struct preload_choice){.form = PRELOAD_NOTHING};
    if (child->replaces_caller && library.traced_pid != 0 && library.traced_pid == getpid())
        return (struct preload_choice){.form = PRELOAD_NOTHING};
    CLEANUP(program_file_close) const int working = spawn_directory_open(child->actions);
    const int directory = child->directory == AT_FDCWD ? working : child->directory;
    const bool supervised = environment_find(environment, SUPERVISOR_VARIABLE);
    const struct verdict verdict = child->searches && !strchr(child->path, '/')
                                       ? judge_by_search(working, child->path, supervised)
                                       : judge_file(working, directory, child->path, supervised);
    if (child->replaces_caller && verdict.is_program && !preload_form_is_loaded(verdict.form))
        warn_of_leaving(child->path[0] ? child->path : "the new program", environment);
    if (verdict.is_program && (!preload_form_is_loaded(verdict.form) || verdict.is_go))
        announce_foreign_program();
    return (struct preload_choice){.form = verdict.form, .privileged = verdict.privileged};
}

/* `entries` replace the list's two variables; each is left out if its value is empty. */
static int start_changed(char *const environment[], const struct preload_entries *entries,
                         child_starter *start, const void *context)
{
    char *const *const old_preload = environment_find(environment, PRELOAD_VARIABLE);
    char *const *const old_withheld = environment_find(environment, WITHHELD_VARIABLE);
    size_t count = 0;
    while (environment[count])
        count++;
    char *changed[count + 2];
    char **next = changed;
    for (char *const *entry = environment; *entry; entry++) {
        if (entry != old_preload && entry != old_withheld)
            *next++ = *entry;
        if (entry == old_preload && entries->preload[sizeof PRELOAD_VARIABLE])
            *next++ = entries->preload;
        if (entry == old_preload && entries->withheld[sizeof WITHHELD_VARIABLE])
            *next++ = entries->withheld;
    }
    *next = NULL;
    return start(context, changed);
}

static size_t room_needed(char *const environment[])
{
    QUIETLY;
    return preload_list_room(environment);
}

static bool rewrite(const struct child *child, char *const environment[],
                    const struct preload_entries *entries)
{
    QUIETLY;
    return preload_list_rewrite(environment, choose(child, environment), entries);
}

int children_start(const struct child *child, char *const environment[], child_starter *start,
                   const void *context)
{
    const size_t room = child->path ? room_needed(environment) : 0;
    if (room == 0) {
        announce_foreign_program();
        return start(context, environment);
    }
    char preload[room], withheld[room];
    const struct preload_entries entries = {preload, withheld};
    return rewrite(child, environment, &entries)
               ? start_changed(environment, &entries, start, context)
               : start(context, environment);
}

void children_prepare_shell(void)
{
    /* Other threads may be reading the entry that was made last, so each form has its own. */
    static char kept[PRELOAD_FORMS][PATH_MAX] LARGE_VARIABLE;
    QUIETLY;
    char **const environment = environ;
    const size_t room = preload_list_room(environment);
    if (room == 0)
        return;
    char preload[room], withheld[room];
    const struct preload_choice choice =
        choose(&(struct child){.directory = AT_FDCWD, .path = _PATH_BSHELL}, environment);
    char **const entry = environment_find(environment, PRELOAD_VARIABLE);
    if (preload_list_rewrite(environment, choice, &(struct preload_entries){preload, withheld}) &&
        entry && strlen(preload) < PATH_MAX)
        *entry = memcpy(kept[choice.form], preload, strlen(preload) + 1);
}
