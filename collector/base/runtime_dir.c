/* Names and opens the sockets in the runtime directory. */
#include "collector/base/runtime_dir.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

/* Past the numbers that are tried in order come random ones, which nobody can take in advance. */
enum { ORDERED_INSTANCES = 256, RANDOM_TRIES = 8, INSTANCE_MAX = 999999999 };

int runtime_dir_create(const char *directory, struct reason *why)
{
    if (mkdir(directory, S_IRWXU) == 0 ? chmod(directory, S_ISVTX | ACCESSPERMS) == 0
                                       : errno == EEXIST)
        return 0;
    return explain_errno(why, -errno, "cannot create the runtime directory %s", directory);
}

static int instance_for_try(int try)
{
    if (try <= ORDERED_INSTANCES)
        return try;
    uint32_t random = 0;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0)
        random = (uint32_t)hash_word((uintptr_t)&random + (uintptr_t)try);
    return (int)(random % INSTANCE_MAX) + 1;
}

static int bind_as(const char *directory, const char *name, int instance,
                   struct listen_address *address, struct reason *why)
{
    char entry[NAME_MAX + 1];
    snprintf(entry, sizeof entry, "%s.%u.%d.sock", name, geteuid(), instance);
    for (char *slash = entry; (slash = strchr(slash, '/'));)
        *slash = '_';
    char text[PATH_MAX];
    snprintf(text, sizeof text, "unix:%s/%s", directory, entry);
    const int error = listen_address_parse(text, address, why);
    return error ? error : listen_bind(address, why);
}

int runtime_dir_bind(const char *directory, const char *name, struct listen_address *address,
                     struct reason *why)
{
    const int error = runtime_dir_create(directory, why);
    if (error)
        return error;
    struct listen_address chosen;
    int fd = -EADDRINUSE;
    for (int try = 1; try <= ORDERED_INSTANCES + RANDOM_TRIES; try++) {
        fd = bind_as(directory, name, instance_for_try(try), &chosen, why);
        if (fd != -EADDRINUSE && fd != -EEXIST)
            break;
    }
    if (fd < 0)
        return fd;

    struct stat status;
    if (stat(directory, &status) == 0 && (status.st_mode & S_ISGID) &&
        chmod(listen_address_path(&chosen), S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP) < 0) {
        const int failure = explain_errno(why, -errno, "cannot open %s to the daemon's group",
                                          listen_address_path(&chosen));
        close(fd);
        listen_remove(&chosen);
        return failure;
    }
    *address = chosen;
    return fd;
}

/* Cuts the text at its last dot and returns what followed. */
static const char *cut_last_part(char *text)
{
    char *dot = strrchr(text, '.');
    if (!dot)
        return "";
    *dot = '\0';
    return dot + 1;
}

int runtime_dir_parse_entry(const char *entry, char *name, size_t name_size, int *instance)
{
    char rest[NAME_MAX + 1];
    int64_t number, uid;
    if (parse_text(entry, rest, sizeof rest) < 0 || strcmp(cut_last_part(rest), "sock") != 0 ||
        parse_integer(cut_last_part(rest), 1, INSTANCE_MAX, &number) < 0 ||
        parse_integer(cut_last_part(rest), 0, UINT32_MAX, &uid) < 0 || rest[0] == '\0' ||
        parse_text(rest, name, name_size) < 0)
        return -EINVAL;
    *instance = (int)number;
    return 0;
}
