#include "collector/base/preload_form.h"

#include <fcntl.h>
#include <string.h>

/* The musl build is for x86-64 alone. */
#define USUAL_GLIBC_LINKER "/lib64/ld-linux-x86-64.so.2"
#define USUAL_MUSL_LINKER "/lib/ld-musl-x86_64.so.1"

int preload_open_library(const char *directory, const char *name)
{
    char path[strlen(directory) + strlen(name) + 1];
    stpcpy(stpcpy(path, directory), name);
    return program_file_open(AT_FDCWD, path);
}

static bool has_musl_build(const char *directory)
{
    CLEANUP(program_file_close)
    const int fd = preload_open_library(directory, MAIN_LIBRARY_STEM MUSL_ENDING);
    return fd >= 0;
}

static bool is_musl_system(void)
{
    return program_file_judge_linker(USUAL_MUSL_LINKER) == PROGRAM_MUSL &&
           program_file_judge_linker(USUAL_GLIBC_LINKER) != PROGRAM_GLIBC;
}

/* The embedded profiler also loads the system's libraries, which need the glibc of the build. */
static bool is_new_enough(int glibc_minor, const char *directory, bool supervised)
{
    static const char *const names[] = {MAIN_LIBRARY_STEM GLIBC_ENDING,
                                        MAIN_LIBRARY_STEM "-heap" GLIBC_ENDING,
                                        MAIN_LIBRARY_STEM "-locks" GLIBC_ENDING};
    if (glibc_minor >= BUILD_GLIBC_MINOR || !supervised)
        return glibc_minor >= BUILD_GLIBC_MINOR;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CLEANUP(program_file_close) const int fd = preload_open_library(directory, names[i]);
        if (fd < 0 || glibc_minor < program_file_needed_glibc(fd))
            return false;
    }
    return true;
}

enum preload_form preload_form_for(const struct program_file *program, const char *directory,
                                   bool supervised)
{
    switch (program ? program->kind : PROGRAM_STATIC) {
    case PROGRAM_GLIBC:
        return is_new_enough(program->glibc_minor, directory, supervised) ? PRELOAD_GLIBC
                                                                          : PRELOAD_NOTHING;
    case PROGRAM_MUSL:
        if (!supervised || !has_musl_build(directory))
            return PRELOAD_FOR_GLIBC_ONLY;
        if (program->needs_sanitizer)
            return PRELOAD_NOTHING;
        /* Go starts its children by bare system calls, so they get the list as it is. */
        return program->is_go ? PRELOAD_FOR_MUSL_ONLY : PRELOAD_MUSL;
    case PROGRAM_OLD_MUSL:
        return PRELOAD_FOR_GLIBC_ONLY;
    case PROGRAM_STATIC:
        return supervised && is_musl_system() && has_musl_build(directory) ? PRELOAD_FOR_MUSL_ONLY
                                                                           : PRELOAD_FOR_GLIBC_ONLY;
    default:
        return PRELOAD_NOTHING;
    }
}
