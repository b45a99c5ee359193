#include "daemon/program.h"

#include "collector/base/explain.h"
#include "collector/base/program_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define USE_PERF_EVENTS "use `pprofd run --supervise`, or start it and use `pprofd attach PID`"

static int check_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EACCES;
    return access(path, X_OK) < 0 ? -errno : 0;
}

int program_find(const char *name, char path[PATH_MAX], struct reason *why)
{
    if (strchr(name, '/')) {
        const int error = check_executable(name);
        if (error)
            return explain_errno(why, error, "cannot run %s", name);
        snprintf(path, PATH_MAX, "%s", name);
        return 0;
    }
    const char *search = getenv("PATH");
    int error = explain(why, -ENOENT, "cannot run \"%s\": not found in PATH", name);
    for (const char *next = search ? search : "/bin:/usr/bin";; next++) {
        const int length = (int)strcspn(next, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", MAXIMUM(length, 1), length ? next : ".", name);
        const int result = check_executable(path);
        if (result == 0)
            return 0;
        if (result == -EACCES && access(path, F_OK) == 0)
            error = explain_errno(why, result, "cannot run %s", path);
        next += length;
        if (*next == '\0')
            return error;
    }
}

static int check_privileges(const char *path, struct reason *why)
{
    const char *const cause = program_file_privileges(path);
    if (!cause)
        return 0;
    return explain(why, -ENOTSUP,
                   "%s %s, and programs that gain privileges ignore LD_PRELOAD; start it, and use "
                   "`pprofd attach PID` as root",
                   path, cause);
}

static int refuse_libc(const struct program_file *program, const char *path, struct reason *why)
{
    return explain(
        why, -ENOTSUP,
        "%s does not use glibc 2.%d or later (its dynamic linker is %s); " USE_PERF_EVENTS, path,
        BUILD_GLIBC_MINOR, program->interpreter[0] ? program->interpreter : path);
}

static int check_kind(const struct program_file *program, const char *path, bool with_threads,
                      struct reason *why)
{
    switch (program->kind) {
    case PROGRAM_CUT_SHORT:
        return explain(why, -ENOEXEC, "%s is cut short", path);
    case PROGRAM_FOREIGN:
        return explain(
            why, -ENOTSUP,
            "%s is built for another architecture, and needs a pprofd that is built for the same",
            path);
    case PROGRAM_NOT_EXECUTABLE:
        return explain(why, -ENOEXEC, "%s is not an executable", path);
    case PROGRAM_STATIC:
        return explain(why, -ENOTSUP,
                       "%s is statically linked, so no library can be preloaded; " USE_PERF_EVENTS,
                       path);
    case PROGRAM_MUSL:
    case PROGRAM_OLD_MUSL:
        if (!with_threads)
            return 0;
        return explain(why, -ENOTSUP,
                       "%s does not use glibc (its dynamic linker is %s); " USE_PERF_EVENTS, path,
                       program->interpreter);
    case PROGRAM_LINKER_MISSING:
        return explain(why, -ENOEXEC, "%s needs the dynamic linker %s, which is missing", path,
                       program->interpreter);
    case PROGRAM_OTHER_LIBC:
        return refuse_libc(program, path, why);
    case PROGRAM_GLIBC:
        return with_threads && program->glibc_minor < BUILD_GLIBC_MINOR
                   ? refuse_libc(program, path, why)
                   : check_privileges(path, why);
    default:
        return 0;
    }
}

static int check_sanitizer(int fd, const struct program_file *program, const char *path,
                           bool with_threads, struct reason *why)
{
    if (program_file_has_symbol(fd, program, "__msan_init"))
        return explain(why, -ELIBBAD,
                       "%s is built with MemorySanitizer, which would report the profiler's own "
                       "code; " USE_PERF_EVENTS,
                       path);
    if (with_threads && program_file_has_symbol(fd, program, "__tsan_init"))
        return explain(why, -ENOEXEC,
                       "%s is built with ThreadSanitizer, which cannot run with the profiler's "
                       "threads; use `pprofd run --supervise`",
                       path);
    return 0;
}

/* `line` follows the "#!". For `env NAME`, the interpreter that matters is NAME. */
static int find_interpreter(char *line, char path[PATH_MAX], struct reason *why)
{
    const bool has_return = strchr(line, '\r');
    char *rest;
    const char *name = strtok_r(line, " \t", &rest);
    const char *argument = strtok_r(NULL, " \t", &rest);
    if (!name)
        name = "/bin/sh";
    if (strcmp(basename(name), "env") == 0 && argument && !strpbrk(argument, "=") &&
        argument[0] != '-')
        name = argument;
    const int error = program_find(name, path, why);
    if (error && has_return)
        return explain(why, error, "its #! line ends in a carriage return (CRLF)");
    return error;
}

/* Returns 1, with `interpreter` set, if the file is a script. */
static int check_file(const char *path, bool with_threads, char interpreter[PATH_MAX],
                      struct reason *why)
{
    CLEANUP(program_file_close) const int fd = program_file_open(AT_FDCWD, path);
    struct program_file program;
    if (fd < 0 || program_file_read(fd, &program) < 0)
        return check_privileges(path, why);
    if (program.kind != PROGRAM_SCRIPT) {
        const int error = check_kind(&program, path, with_threads, why);
        return error ? error : check_sanitizer(fd, &program, path, with_threads, why);
    }
    struct reason cause;
    const int error = find_interpreter(program.interpreter, interpreter, &cause);
    return error ? explain(why, error, "%s has a bad interpreter: %s", path, cause.text) : 1;
}

int program_check(const char *path, bool with_threads, struct reason *why)
{
    char current[PATH_MAX], interpreter[PATH_MAX];
    struct reason cause;
    int result = check_file(path, with_threads, interpreter, &cause);
    const bool is_script = result == 1;
    for (int depth = 0; result == 1 && depth < PROGRAM_INTERPRETERS_MAX; depth++) {
        memcpy(current, interpreter, sizeof current);
        result = check_file(current, with_threads, interpreter, &cause);
    }
    if (result >= 0)
        return 0;
    if (is_script)
        return explain(why, result, "%s is a script, and %s", path, cause.text);
    return explain(why, result, "%s", cause.text);
}

enum preload_form program_supervised_form(const char *path, const char *library_directory)
{
    char current[PATH_MAX];
    (void)snprintf(current, sizeof current, "%s", path);
    for (int depth = 0; depth <= PROGRAM_INTERPRETERS_MAX; depth++) {
        CLEANUP(program_file_close) const int fd = program_file_open(AT_FDCWD, current);
        struct program_file program;
        if (fd < 0 || program_file_read(fd, &program) < 0)
            break;
        if (program.kind != PROGRAM_SCRIPT && program.kind != PROGRAM_UNKNOWN)
            return preload_form_for(&program, library_directory, true);
        program_file_take_interpreter(&program, current);
    }
    return preload_form_for(NULL, library_directory, true);
}
