#include "collector/unwind/program_name.h"

#include "collector/base/access.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

static uint64_t find_path_address(const struct address_space *space)
{
    if (space->is_own)
        return getauxval(AT_EXECFN);
    CLEANUP(buffer_free) struct buffer vector = {0};
    if (proc_read(space->proc, &vector, "%s/auxv", space->directory) < 0)
        return 0;
    const ElfW(auxv_t) *const entries = vector.data;
    for (size_t i = 0; i < BUFFER_COUNT(&vector, ElfW(auxv_t)); i++)
        if (entries[i].a_type == AT_EXECFN)
            return entries[i].a_un.a_val;
    return 0;
}

/* What execve was given. Unlike argv[0], it stays when a program sets its title. */
static bool read_executed_path(const struct address_space *space, char path[MODULE_PATH_MAX])
{
    const uint64_t address = find_path_address(space);
    const size_t size = address ? process_read(space->memory, address, path, MODULE_PATH_MAX) : 0;
    return memchr(path, '\0', size) != NULL;
}

static bool leads_to(int directory, const char *path, const struct mapping *mapping)
{
    struct stat status;
    return access_stat(directory, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
           status.st_ino == mapping->inode;
}

static bool absolute_path_leads_to(const struct address_space *space, const char *path,
                                   const struct mapping *mapping)
{
    return leads_to(space->root, path + (space->root != AT_FDCWD), mapping);
}

/* The path may be a script's. If it is relative, the program may have changed its directory since,
 * and a link of that name beside the file is proof enough. */
static bool is_link_to(const struct address_space *space, const char *executed,
                       const struct mapping *mapping)
{
    if (executed[0] == '/')
        return absolute_path_leads_to(space, executed, mapping);
    char path[2 * MODULE_PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/cwd/%s", space->directory, executed);
    if (leads_to(space->proc, path, mapping))
        return true;
    (void)snprintf(path, sizeof path, "%.*s%s", (int)(basename(mapping->path) - mapping->path),
                   mapping->path, basename(executed));
    return absolute_path_leads_to(space, path, mapping);
}

/* As from fexecve, or from a program that executes /proc/self/exe. */
static bool is_made_by_kernel(const char *path)
{
    return strncmp(path, "/proc/", strlen("/proc/")) == 0 ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
}

void program_name_find(const struct address_space *space, const struct mapping *mapping,
                       char name[MODULE_NAME_MAX])
{
    char executed[MODULE_PATH_MAX] = "";
    const char *const file_name = basename(mapping->path);
    if (mapping->path[0] != '/' || strstr(file_name, ".so") || !read_executed_path(space, executed))
        return;
    const char *const link_name = basename(executed);
    if (strcmp(link_name, file_name) != 0 && strlen(link_name) < MODULE_NAME_MAX &&
        !is_made_by_kernel(executed) && is_link_to(space, executed, mapping))
        memcpy(name, link_name, strlen(link_name) + 1);
}
