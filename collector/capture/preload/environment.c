/* Programs rely on the kernel's layout: those that set their title overwrite the strings from the
 * first to the last, and some read the auxiliary vector after the array's end. So a value is
 * written over the old one where it fits, and `pprofd run` leaves room for that. */
#include "collector/capture/preload/environment.h"

#include "collector/base/buffer.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

static char **initial_array;

void environment_remember(char **array)
{
    initial_array = array;
}

char **environment_find(char *const environment[], const char *name)
{
    const size_t length = strlen(name);
    for (char *const *entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return (char **)entry;
    return NULL;
}

/* Any other string may be a constant that was given to putenv. */
static bool is_from_kernel(const char *text)
{
    return (uintptr_t)text > (uintptr_t)initial_array && (uintptr_t)text < getauxval(AT_EXECFN);
}

/* The size of the nulls that end the array, and of the auxiliary vector if that follows them. */
static size_t ending_bytes(char *const *end)
{
    if (environ != initial_array)
        return 0;
    char *const *after = end;
    while (!*after)
        after++;
    const ElfW(auxv_t) *entry = (const void *)after;
    while (entry->a_type != AT_NULL)
        entry++;
    return (size_t)((const char *)(entry + 1) - (const char *)end);
}

/* The new array is never freed, and keeps its first and last entries where it can. */
static void add_entry(char *entry)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    const size_t ending = ending_bytes(environ + count);
    char **const array = pages_allocate((count + 2) * sizeof *array + ending);
    if (!array)
        return;
    const size_t place = count > 0 ? count - 1 : 0;
    for (size_t i = 0; i < count; i++)
        array[i + (i >= place)] = environ[i];
    array[place] = entry;
    if (environ)
        memcpy(array + count + 1, environ + count, ending);
    environ = array;
}

bool environment_overwrite(const char *name, const char *value)
{
    char **const present = environment_find(environ, name);
    const size_t start = strlen(name) + 1, length = strlen(value);
    if (!present || !is_from_kernel(*present) || strlen(*present) < start + length)
        return false;
    memcpy(*present + start, value, length + 1);
    return true;
}

void environment_set(const char *name, const char *value)
{
    if (environment_overwrite(name, value))
        return;
    char *const entry = pages_allocate(strlen(name) + 1 + strlen(value) + 1);
    if (!entry)
        return;
    stpcpy(stpcpy(stpcpy(entry, name), "="), value);
    char **const present = environment_find(environ, name);
    if (present)
        *present = entry;
    else
        add_entry(entry);
}
