/* The files that frames refer to by number, wherever and by whichever process they are mapped.
 * Each keeps a descriptor, so that its names outlive dlclose, an upgrade and chroot. */
#pragma once

#include "collector/base/frame.h"

enum { MODULES_MAX = 4096 };

/* Tells one file, and one version of it, from another. Zero for memory that has no file. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    int64_t size;
    int64_t modified_ns;
};

struct module {
    struct module_info info; /* a serial of 0 marks a free number */
    struct file_identity identity;
    int fd;              /* or -1 */
    uint32_t references; /* from mappings; frames keep a module by marking it */
    bool marked;
    bool own; /* mapped here, so its path is not merely another process's word */
};

/* A zeroed table is empty. */
struct modules {
    struct module *table; /* by number */
    uint32_t limit;       /* one past the highest number in use */
    uint32_t count;
    uint64_t last_serial;
};

/* False unless it is a regular file. */
bool file_identity_read(int fd, struct file_identity *identity);
/* Opens a file to read it, without blocking on whatever else may be at that path. */
int file_open(int directory, const char *path);

/* Finds or adds a module, and takes a reference to it. Takes over `fd`, which may be -1.
 * Returns its number, or 0 when the table is full. */
uint32_t modules_acquire(struct modules *modules, const struct module_info *info,
                         const struct file_identity *identity, int fd);
void modules_release(struct modules *modules, uint32_t number);

/* Null for a number that is not in use. */
static inline struct module *modules_get(const struct modules *modules, uint32_t number)
{
    return number < modules->limit && modules->table[number].info.serial ? &modules->table[number]
                                                                         : NULL;
}

/* The module's descriptor, opened again by its path if need be; -1 if the file is gone or has
 * been rewritten. */
int module_file(struct module *module);
/* A module_opener. */
int modules_open(struct modules *modules, uint64_t serial);

/* Frees the modules with no reference and no mark, and clears the marks. */
void modules_sweep(struct modules *modules);
/* For a forked child, which inherits none of the descriptors. */
void modules_forget_files(struct modules *modules);
void modules_free(struct modules *modules);
