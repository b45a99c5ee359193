/* Starts a program with the library preloaded. The library must let its host run on whatever goes
 * wrong, so everything that can be refused is tried here first. */
#include "daemon/run.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "collector/channel/family_key.h"
#include "daemon/filter_trial.h"
#include "daemon/installation.h"
#include "daemon/program.h"
#include "daemon/supervise/supervisor.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char PRELOAD_SEPARATORS[] = ": ";

static int export_variable(const char *name, const char *value, struct reason *why)
{
    return setenv(name, value, 1) < 0 ? explain_errno(why, -errno, "cannot set %s", name) : 0;
}

/* Adds to the end of a variable that holds a list. */
static int export_appended(const char *name, const char *entry, struct reason *why)
{
    const char *list = getenv(name);
    if (!list || list[0] == '\0')
        return export_variable(name, entry, why);
    CLEANUP(free_pointer) char *longer = NULL;
    if (asprintf(&longer, "%s:%s", list, entry) < 0)
        return explain_errno(why, -ENOMEM, "cannot set %s", name);
    return export_variable(name, longer, why);
}

/* LD_PRELOAD cannot hold a path with a space, but LD_LIBRARY_PATH can. */
static int preload_library(const char *stem, enum preload_form form, bool is_first,
                           struct reason *why)
{
    char name[NAME_MAX], path[PATH_MAX], entry[sizeof GLIBC_ONLY_PREFIX + PATH_MAX];
    (void)snprintf(name, sizeof name, "%s%s", stem,
                   preload_form_is_musl(form) ? MUSL_ENDING : GLIBC_ENDING);
    int error = installation_find(name, path, why);
    if (error)
        return error;
    (void)snprintf(entry, sizeof entry, "%s%s", preload_form_prefix(form), path);
    if (!strpbrk(path, PRELOAD_SEPARATORS))
        return export_appended("LD_PRELOAD", entry, why);
    if (strpbrk(path, ":;"))
        return explain(why, -EINVAL, "cannot preload %s: its path holds a colon or semicolon",
                       path);
    /* Either C library would follow a bare name. */
    if (!preload_form_is_loaded(form))
        return 0;
    *strrchr(path, '/') = '\0';
    if (is_first)
        error = export_appended("LD_LIBRARY_PATH", path, why);
    return error ? error : export_appended("LD_PRELOAD", name, why);
}

static bool is_build_of(const char *entry, const char *stem)
{
    const char *const ending = parse_after_prefix(basename(entry), stem);
    return ending && ending[0] == '.';
}

/* Ours come first, so that they wrap an allocator that the user preloads. A second copy of one
 * of ours, as from an enclosing `pprofd run`, is dropped. */
static int export_preloads(const struct settings *settings, enum preload_form form,
                           struct reason *why)
{
    const char *libraries[3] = {MAIN_LIBRARY_STEM};
    size_t count = 1;
    if (settings->heap)
        libraries[count++] = MAIN_LIBRARY_STEM "-heap";
    if (settings->locks)
        libraries[count++] = MAIN_LIBRARY_STEM "-locks";

    const char *inherited = getenv("LD_PRELOAD");
    CLEANUP(free_pointer) char *theirs = strdup(inherited ? inherited : "");
    if (!theirs)
        return explain_errno(why, -ENOMEM, "cannot set LD_PRELOAD");
    unsetenv("LD_PRELOAD");
    int error = 0;
    for (size_t i = 0; i < count && form != PRELOAD_NOTHING && !error; i++)
        error = preload_library(libraries[i], form, i == 0, why);
    char *rest = theirs;
    for (const char *entry; !error && (entry = strsep(&rest, PRELOAD_SEPARATORS));) {
        bool is_wanted = entry[0] != '\0';
        for (size_t i = 0; i < count; i++)
            is_wanted &= !is_build_of(entry, libraries[i]);
        /* An enclosing run chose its libraries for pprofd, and not for this program. */
        if ((form != PRELOAD_GLIBC || strstr(entry, MUSL_ENDING)) &&
            parse_after_prefix(basename(entry), MAIN_LIBRARY_STEM))
            is_wanted = false;
        if (is_wanted)
            error = export_appended("LD_PRELOAD", entry, why);
    }
    return error;
}

/* Paths are passed in full, since the program may change directory before it starts another. */
static const char *value_to_export(const struct invocation *invocation, size_t row,
                                   const char *address)
{
    const struct settings *settings = &invocation->settings;
    const char *name = settings_table[row].name;
    if (settings_table[row].scopes & SCOPE_NOT_LIBRARY)
        return NULL;
    if (strcmp(name, "listen") == 0)
        return settings->use_daemon ? "daemon" : address;
    if (strcmp(name, "token-file") == 0)
        return settings->token_file[0] ? settings->token_file : NULL;
    if (strcmp(name, "runtime-dir") == 0)
        return settings->use_daemon ? settings->runtime_dir : NULL;
    return invocation->flag_values[row];
}

static int export_settings(const struct invocation *invocation, struct reason *why)
{
    char address[LISTEN_TEXT_MAX];
    listen_address_format(&invocation->settings.listen, address);
    int error = 0;
    for (size_t row = 0; row < SETTINGS_MAX && settings_table[row].name && !error; row++) {
        const char *value = value_to_export(invocation, row, address);
        if (value && settings_table[row].variable)
            error = export_variable(settings_table[row].variable, value, why);
    }
    /* The program leads a family of its own, even when it is started from a profiled one. */
    unsetenv(FAMILY_VARIABLE);
    unsetenv(SUPERVISOR_VARIABLE);
    return error;
}

/* The library writes the key over this blank, and so need not move the environment. */
static int export_blank_key(struct reason *why)
{
    char blank[FAMILY_TEXT_MAX] = "";
    memset(blank, '-', sizeof blank - 1);
    return export_variable(FAMILY_VARIABLE, blank, why);
}

/* Binds the address and lets it go again, which also turns port 0 into a real one. It does not
 * listen, since a client that is waiting for the port would connect and be reset. */
static int try_settings(struct settings *settings, struct reason *why)
{
    char token[TOKEN_MAX];
    const int error = settings_read_token(settings, token, why);
    if (error)
        return error;
    const int fd = command_advise_on_listener(settings_bind(settings, why), why);
    if (fd < 0)
        return fd;
    close(fd);
    listen_remove(&settings->listen);
    return 0;
}

static int status_for(int error)
{
    return error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int run_execute(const char *path, char *const *arguments)
{
    execvp(path, arguments);
    struct reason why;
    const int error = explain_errno(&why, -errno, "cannot run %s", path);
    return command_fail(status_for(error), &why);
}

static int run_embedded(struct invocation *invocation, const char *path,
                        module_checker *check_modules)
{
    struct settings *const settings = &invocation->settings;
    struct reason why;
    if (export_preloads(settings, PRELOAD_GLIBC, &why) < 0 || check_modules(&why) < 0 ||
        try_settings(settings, &why) < 0 || export_settings(invocation, &why) < 0 ||
        export_blank_key(&why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    command_announce("profiles", &settings->listen, "/debug/pprof/");
    return run_execute(path, invocation->operands);
}

/* Within a profiled program, PPROFD_LISTEN is the address of that program's own server. */
static bool wants_port(const struct invocation *invocation)
{
    const char *const variable = getenv("PPROFD_LISTEN");
    return !invocation->settings.output[0] || invocation_has_flag(invocation, "listen") ||
           (variable && !parse_is_word(variable, "") && !getenv(FAMILY_VARIABLE));
}

/* unsetenv alone would leave the value in /proc/PID/environ, which the program can read. */
static void erase_variable(const char *name)
{
    char *const value = getenv(name);
    if (value)
        explicit_bzero(value, strlen(value));
    unsetenv(name);
}

static int run_supervised(const struct invocation *invocation, const char *path, bool can_preload)
{
    const bool serves = wants_port(invocation);
    struct reason why;
    char directory[PATH_MAX];
    if (installation_find("", directory, &why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    const enum preload_form form =
        can_preload ? program_supervised_form(path, directory) : PRELOAD_NOTHING;
    if (export_preloads(&invocation->settings, form, &why) < 0 ||
        export_settings(invocation, &why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    /* The port and the files are this run's, and not those of a pprofd that the program starts. */
    unsetenv("PPROFD_LISTEN");
    unsetenv("PPROFD_OUTPUT");
    unsetenv("PPROFD_PROFILE");
    unsetenv("PPROFD_STORE");
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (parse_after_prefix(setting->name, "push-"))
            erase_variable(setting->variable);
    if (invocation->settings.store[0])
        unsetenv("PPROFD_HISTORY");
    return supervise_program(invocation, path, serves);
}

static bool is_profile(const struct settings *settings, const char *name, const char *other_name)
{
    return settings->output[0] &&
           (strcmp(settings->profile, name) == 0 || strcmp(settings->profile, other_name) == 0);
}

static int complete_settings(struct settings *settings, const char *program, struct reason *why)
{
    if (is_profile(settings, "threads", "goroutine"))
        return explain(why, -EINVAL,
                       "no thread is left when a run ends; use --profile wall, or `pprofd attach "
                       "--profile threads`");
    settings->supervise |= settings->output[0] || settings->store[0] || settings->debuginfod ||
                           settings_push(settings);
    settings->heap |= is_profile(settings, "heap", "allocs");
    settings->locks |= is_profile(settings, "mutex", "block");
    if (settings->name[0] == '\0')
        snprintf(settings->name, sizeof settings->name, "%s", basename(program));
    return 0;
}

int run_program(struct invocation *invocation, module_checker *check_modules)
{
    const char *const program = invocation->operands[0];
    struct reason why;
    invocation->settings.supervise |= !check_modules;
    if (complete_settings(&invocation->settings, program, &why) < 0)
        return command_fail(EXIT_USAGE, &why);
    char path[PATH_MAX];
    int error = program_find(program, path, &why);
    if (!error)
        error = program_check(path, !invocation->settings.supervise, &why);
    if ((!error || error == -ENOTSUP) && filter_kills_for_reading()) {
        error =
            explain(&why, -ELIBBAD,
                    "a seccomp filter would kill the program for process_vm_readv, so the "
                    "library cannot be loaded: allow that call (systemd: SystemCallFilter=@ipc)");
        if (invocation->settings.supervise)
            fprintf(stderr, "pprofd: %s\n", why.text);
    }
    if (invocation->settings.supervise && (!error || error == -ENOTSUP || error == -ELIBBAD))
        return run_supervised(invocation, path, error != -ELIBBAD);
    return error ? command_fail(status_for(error), &why)
                 : run_embedded(invocation, path, check_modules);
}
