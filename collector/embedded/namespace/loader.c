#include "collector/embedded/namespace/loader.h"

#include "collector/base/explain.h"
#include "collector/base/valgrind.h"
#include "collector/embedded/namespace/heap.h"
#include "collector/embedded/namespace/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Enough of a library's start to hold its headers and its build id. */
enum { FINGERPRINT_BYTES = 2048 };

static struct {
    struct namespace_imports *imports;
    Lmid_t id;
    locale_t (*use_locale)(locale_t locale); /* null until the C library has been loaded */
} private_namespace;

static void *load_file(Lmid_t id, const char *path, struct reason *why)
{
    /* Valgrind misjudges the dynamic linker's own string functions. */
    VALGRIND_DISABLE_ERROR_REPORTING;
    void *const library = dlmopen(id, path, RTLD_NOW);
    VALGRIND_ENABLE_ERROR_REPORTING;
    if (!library)
        explain(why, -ENOENT, "%s", dlerror());
    return library;
}

static void *find_symbol(void *library, const char *symbol, struct reason *why)
{
    void *const address = library ? dlsym(library, symbol) : NULL;
    if (library && !address)
        explain(why, -ENOENT, "%s", dlerror());
    return address;
}

static void *load_module(Lmid_t id, const char *directory, const char *name, struct reason *why)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    return load_file(id, path, why);
}

static bool create(const char *directory, struct reason *why)
{
    void *const first = load_module(LM_ID_NEWLM, directory, "namespace.so", why);
    private_namespace.imports = find_symbol(first, NAMESPACE_IMPORTS_SYMBOL, why);
    if (!private_namespace.imports)
        return false;
    dlinfo(first, RTLD_DI_LMID, &private_namespace.id);
    *private_namespace.imports = (struct namespace_imports){
        .allocate = private_heap_allocate,
        .allocate_zeroed = private_heap_allocate_zeroed,
        .resize = private_heap_resize,
        .release = private_heap_release,
        .usable_size = private_heap_usable_size,
        .trim = private_heap_trim,
        .page_size = (size_t)getpagesize(),
        .key_create = pthread_key_create,
        .key_delete = pthread_key_delete,
        .key_get = pthread_getspecific,
        .key_set = pthread_setspecific,
    };
    return true;
}

static bool file_is_as_loaded(const Dl_info *library)
{
    char start[FINGERPRINT_BYTES];
    CLEANUP(close_fd) const int fd = open(library->dli_fname, O_RDONLY | O_CLOEXEC);
    return pread(fd, start, sizeof start, 0) == (ssize_t)sizeof start &&
           memcmp(start, library->dli_fbase, sizeof start) == 0;
}

/* Tools built on libdw, such as eu-stack, take neighbouring mappings of one file for one library,
 * and could then unwind neither copy. So the highest gap that could hold ours, which is often just
 * below the host's, gets a page of another file first. */
static void separate_copies(const char *directory, const Dl_info *host)
{
    char path[PATH_MAX];
    struct stat library;
    (void)snprintf(path, sizeof path, "%s/namespace.so", directory);
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || stat(host->dli_fname, &library) < 0)
        return;
    const size_t page = (size_t)getpagesize(), size = ROUND_UP((size_t)library.st_size, page);
    char *const gap = mmap(NULL, size, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (gap != MAP_FAILED)
        munmap(gap, size - page);
}

/* The C library and the dynamic linker share private structures, so only the very file that the
 * host has is safe. A search could find another, as could the same path after an upgrade. */
static bool load_c_library(const char *directory, struct reason *why)
{
    /* The host may free or overwrite its own, whose settings are not meant for our libraries. */
    static char *environment[] = {NULL};
    Dl_info host;
    if (!dladdr(gnu_get_libc_version(), &host) || !file_is_as_loaded(&host)) {
        explain(why, -ESTALE,
                "the file of this process's C library has been replaced or is out of its reach");
        return false;
    }
    separate_copies(directory, &host);
    void *const library = load_file(private_namespace.id, host.dli_fname, why);
    if (!library)
        return false;
    *(char ***)dlsym(library, "environ") = environment;
    private_namespace.imports->errno_location = dlsym(library, "__errno_location");
    private_namespace.use_locale = dlsym(library, "uselocale");
    return true;
}

void *namespace_load(const char *directory, const char *name, const char *symbol,
                     struct reason *why)
{
    if ((!private_namespace.imports && !create(directory, why)) ||
        (!private_namespace.use_locale && !load_c_library(directory, why)))
        return NULL;
    namespace_enter();
    return find_symbol(load_module(private_namespace.id, directory, name, why), symbol, why);
}

void namespace_enter(void)
{
    private_namespace.use_locale(LC_GLOBAL_LOCALE);
}
