/* Lists the runtime directory. Services need not register or say goodbye: a socket that is bound
 * is a service, and one that is not is passed over. */
#include "daemon/serve/catalog.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct scan {
    struct service *services;
    size_t count, capacity, forbidden_count, excess_count, twin_count;
};

struct catalog *catalog_new(const char *path, struct disk *disk)
{
    struct catalog *catalog = calloc(1, sizeof *catalog);
    if (catalog) {
        catalog->path = path;
        catalog->disk = disk;
        catalog->directory_fd = -1;
    }
    return catalog;
}

void catalog_free(struct catalog **catalog)
{
    if (!*catalog)
        return;
    close_fd(&(*catalog)->directory_fd);
    buffer_free(&(*catalog)->stored);
    free((*catalog)->services);
    free(*catalog);
    *catalog = NULL;
}

static const struct service *find_entry(const struct catalog *catalog, const char *entry)
{
    for (size_t i = 0; i < catalog->count; i++)
        if (!catalog->services[i].is_past && strcmp(catalog->services[i].entry, entry) == 0)
            return &catalog->services[i];
    return NULL;
}

static int add_service(struct scan *scan, const struct service *service)
{
    size_t same_user_count = 0;
    for (size_t i = 0; i < scan->count; i++) {
        const struct service *other = &scan->services[i];
        if (other->file.st_uid != service->file.st_uid)
            continue;
        same_user_count++;
        if (other->instance == service->instance && strcmp(other->name, service->name) == 0)
            return -EEXIST;
    }
    if (scan->count == SERVICES_MAX || same_user_count == SERVICES_PER_USER_MAX)
        return -E2BIG;
    if (scan->count == scan->capacity) {
        const size_t capacity = MAXIMUM(2 * scan->capacity, 16);
        struct service *larger = reallocarray(scan->services, capacity, sizeof *larger);
        if (!larger)
            return -ENOMEM;
        scan->services = larger;
        scan->capacity = capacity;
    }
    scan->services[scan->count++] = *service;
    return 0;
}

/* A shortage of our own fails the scan, since a shorter list would make scrapers drop services. */
static int scan_directory(const struct catalog *catalog, DIR *directory, struct scan *scan)
{
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (entry->d_type != DT_SOCK && entry->d_type != DT_UNKNOWN)
            continue;
        struct service service;
        int error = service_examine(dirfd(directory), entry->d_name,
                                    find_entry(catalog, entry->d_name), &service);
        if (!error)
            error = add_service(scan, &service);
        if (error == -ENOMEM || error == -EMFILE || error == -ENFILE)
            return error;
        scan->forbidden_count += error == -EACCES;
        scan->excess_count += error == -E2BIG;
        scan->twin_count += error == -EEXIST;
    }
    return 0;
}

/* After the live ones, so that it adds only those that are not running. */
static int scan_store(struct catalog *catalog, struct scan *scan)
{
    buffer_free(&catalog->stored);
    catalog->store_trouble.text[0] = '\0';
    const int error = disk_list_services(catalog->disk, &catalog->stored, &catalog->store_trouble);
    const struct stored_service *const stored = catalog->stored.data;
    for (size_t i = 0; i < BUFFER_COUNT(&catalog->stored, struct stored_service); i++) {
        struct service service;
        service_from_store(&stored[i], &service);
        scan->excess_count += add_service(scan, &service) == -E2BIG;
    }
    return error;
}

int catalog_scan(struct catalog *catalog, struct reason *why)
{
    struct scan scan = {0};
    DIR *directory = catalog->path ? opendir(catalog->path) : NULL;
    int error = directory || !catalog->path || errno == ENOENT ? 0 : -errno;
    if (directory) {
        error = scan_directory(catalog, directory, &scan);
        close_fd(&catalog->directory_fd);
        catalog->directory_fd = fcntl(dirfd(directory), F_DUPFD_CLOEXEC, 0);
        closedir(directory);
    }
    if (error) {
        free(scan.services);
        return explain_errno(why, error, "cannot list the runtime directory %s", catalog->path);
    }
    error = catalog->disk ? scan_store(catalog, &scan) : 0;
    if (error && !catalog->path) {
        free(scan.services);
        *why = catalog->store_trouble;
        return error;
    }
    free(catalog->services);
    catalog->services = scan.services;
    catalog->count = scan.count;
    catalog->forbidden_count = scan.forbidden_count;
    catalog->excess_count = scan.excess_count;
    catalog->twin_count = scan.twin_count;
    catalog->scanned_ns = monotonic_ns();
    claims_settle(&catalog->claims, scan.services, scan.count, catalog->scanned_ns);
    return 0;
}

const struct service *catalog_find(const struct catalog *catalog, const char *target)
{
    if (!target[0] && !catalog->path && catalog->count == 1)
        return catalog->services;
    for (size_t i = 0; i < catalog->count; i++)
        if (service_answers_to(&catalog->services[i], target))
            return &catalog->services[i];
    return NULL;
}

bool catalog_describe_gaps(const struct catalog *catalog, struct reason *note)
{
    if (catalog->store_trouble.text[0])
        *note = catalog->store_trouble;
    else if (catalog->forbidden_count > 0)
        explain(
            note, 0,
            "not listed: %zu of other users' sockets, which only root and the group of a setgid "
            "%s can use",
            catalog->forbidden_count, catalog->path);
    else if (catalog->excess_count > 0)
        explain(note, 0, "not listed: %zu past the limits of %d services, and %d for one user",
                catalog->excess_count, SERVICES_MAX, SERVICES_PER_USER_MAX);
    else if (catalog->twin_count > 0)
        explain(note, 0, "not listed: %zu with a name that reads the same as another's; set --name",
                catalog->twin_count);
    else if (catalog->count == 0 && !catalog->path)
        explain(note, 0, "the store has no service yet");
    else if (catalog->count == 0)
        explain(note, 0, "no service listens in %s; start one with `pprofd run --listen daemon`",
                catalog->path);
    else
        return false;
    return true;
}
