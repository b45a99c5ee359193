/* Reads just enough of an ELF file or script to foresee what the kernel and the dynamic linker
 * will do with it. */
#include "daemon/program.h"

#include "collector/base/explain.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* The kernel's limits: the bytes of a #! line, and how deeply interpreters nest. */
enum { FIRST_LINE_MAX = 256, INTERPRETERS_MAX = 5 };

static const char GLIBC_LINKER[] = "ld-linux";

/* This program's own ELF header, which the link editor provides. */
extern const Elf64_Ehdr own_header __asm__("__ehdr_start");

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
    struct stat status;
    if (stat(path, &status) < 0)
        return 0;
    const char *cause = NULL;
    if (status.st_mode & S_ISUID)
        cause = "is setuid";
    else if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP))
        cause = "is setgid";
    else if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        cause = "has file capabilities"; /* which give root nothing new */
    if (!cause)
        return 0;
    return explain(why, -EPERM, "%s %s, and programs that gain privileges ignore LD_PRELOAD", path,
                   cause);
}

/* The dynamic linker that the file asks for; empty if it asks for none. */
static void read_linker(int fd, const Elf64_Ehdr *header, char linker[PATH_MAX])
{
    memset(linker, 0, PATH_MAX);
    Elf64_Phdr segment;
    for (size_t i = 0; i < header->e_phnum; i++) {
        const off_t offset = (off_t)(header->e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, offset) != sizeof segment)
            return;
        if (segment.p_type == PT_INTERP &&
            pread(fd, linker, MINIMUM(segment.p_filesz, PATH_MAX - 1), (off_t)segment.p_offset) > 0)
            return;
    }
}

static int check_elf(int fd, const char *path, struct reason *why)
{
    Elf64_Ehdr header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header)
        return explain(why, -ENOEXEC, "%s is cut short", path);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != own_header.e_machine)
        return explain(why, -ENOEXEC, "%s is built for another architecture", path);
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
        return explain(why, -ENOEXEC, "%s is not an executable", path);

    char linker[PATH_MAX];
    read_linker(fd, &header, linker);
    /* The linker itself can be run, with a program as its argument. */
    const bool is_glibc = strstr(basename(linker[0] ? linker : path), GLIBC_LINKER);
    if (!is_glibc && linker[0] == '\0')
        return explain(why, -ENOEXEC,
                       "%s is statically linked, so no library can be preloaded; start it, and use "
                       "`pprofd attach PID`",
                       path);
    if (!is_glibc)
        return explain(why, -ENOEXEC, "%s does not use glibc (its dynamic linker is %s)", path,
                       linker);
    return check_privileges(path, why);
}

/* `line` follows the "#!". For `env NAME`, the interpreter that matters is NAME. */
static int find_interpreter(char *line, char path[PATH_MAX], struct reason *why)
{
    line[strcspn(line, "\n")] = '\0';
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
static int check_file(const char *path, char interpreter[PATH_MAX], struct reason *why)
{
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    char start[FIRST_LINE_MAX + 1] = "";
    if (fd < 0 || read(fd, start, FIRST_LINE_MAX) < 0)
        return check_privileges(path, why);
    if (memcmp(start, ELFMAG, SELFMAG) == 0)
        return check_elf(fd, path, why);
    if (memcmp(start, "#!", 2) != 0)
        return 0;
    struct reason cause;
    const int error = find_interpreter(start + 2, interpreter, &cause);
    return error ? explain(why, error, "%s has a bad interpreter: %s", path, cause.text) : 1;
}

int program_check(const char *path, struct reason *why)
{
    char current[PATH_MAX], interpreter[PATH_MAX];
    struct reason cause;
    int result = check_file(path, interpreter, &cause);
    const bool is_script = result == 1;
    for (int depth = 0; result == 1 && depth < INTERPRETERS_MAX; depth++) {
        memcpy(current, interpreter, sizeof current);
        result = check_file(current, interpreter, &cause);
    }
    if (result >= 0)
        return 0;
    if (is_script)
        return explain(why, result, "%s is a script, and %s", path, cause.text);
    return explain(why, result, "%s", cause.text);
}
