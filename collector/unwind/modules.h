/* The files that frames refer to by number, wherever and by whichever process they are mapped.
 *
 * While some process maps a module, the table keeps a descriptor for it, so that its names outlive
 * an upgrade and chroot. Once none does, its frames are named, the names are saved here, and the
 * file is closed. The number lasts longer: for as long as it is mapped, pinned or marked.
 *
 * The table holds at most a quarter of the descriptors that the process may have, and leaves the
 * last ones free. Past that, it closes files that it can open again by their paths. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/frame.h"
#include "collector/unwind/elf_file.h"

enum {
    MODULES_MAX = BY_WORD_SIZE(4096, 1024),
    SAVED_NAMES_BYTES_MAX = 16 << 20,
    DEBUG_FRAMES_BYTES_MAX = 64 << 20
};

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
    int fd; /* or -1; set only by the table */
    uint32_t mappings;
    uint32_t pins;
    uint64_t last_use;
    struct buffer saved_names;  /* in the symbolizer's format */
    struct buffer debug_frame;  /* see debug_frame.h */
    int64_t debug_frame_due_ns; /* when it may be looked for again */
    struct export_filter exports;
    bool has_read_exports;
    bool marked;         /* by a frame, until the next sweep */
    bool path_stale;     /* it was found to lead elsewhere */
    bool has_new_frames; /* that `saved_names` may lack */
    bool being_named;
};

/* A zeroed table is empty. */
struct modules {
    struct module *table; /* by number */
    uint32_t limit;       /* one past the highest number in use */
    uint32_t count;
    uint32_t open_count;
    uint64_t last_serial;
    uint64_t uses;
    size_t saved_bytes;
    size_t debug_frame_bytes;
    bool unmapped_changed; /* since modules_close_unmapped last looked */
};

/* False unless it is a regular file. */
bool file_identity_read(int fd, struct file_identity *identity);
/* Opens a file to read it, without blocking on whatever else may be at that path. */
int file_open(int directory, const char *path);

/* For each mapping that appears: finds or adds its module, and counts the mapping. Takes over `fd`,
 * which may be -1. Returns the module's number, or 0 when the table is full. */
uint32_t modules_acquire(struct modules *modules, const struct module_info *info,
                         const struct file_identity *identity, int fd);
/* For each mapping that goes, alone or with its process. Accepts 0. */
void modules_release(struct modules *modules, uint32_t number);
/* A pin keeps the number and the saved names, but not the file. Both accept 0. */
void modules_pin(struct modules *modules, uint32_t number);
void modules_unpin(struct modules *modules, uint32_t number);

/* Null for a number that is not in use. */
static inline struct module *modules_get(const struct modules *modules, uint32_t number)
{
    return number < modules->limit && modules->table[number].info.serial ? &modules->table[number]
                                                                         : NULL;
}

/* The module's descriptor, opened again by its path if need be; -1 if the file is gone or has
 * been rewritten. Valid until the next call that may open or close a file. */
int modules_file(struct modules *modules, struct module *module);
/* Takes over `fd`, which may be negative, as the file of a module that has none. */
void modules_give_file(struct modules *modules, struct module *module, int fd);
/* A module_opener. */
int modules_open(struct modules *modules, uint64_t serial);

/* Notes a frame that a profile may come to show. */
void modules_note_frame(struct modules *modules, frame_t frame);
/* Whether no process maps it, and it has frames whose names should be saved. */
bool module_awaits_names(const struct module *module);
/* Call it often, at moments when every sample taken so far has been noted. Closes the files that no
 * process maps and that await no names. Returns whether any module has come to await them. */
bool modules_close_unmapped(struct modules *modules);
/* The same for a process whose frames are named by another, which has been sent the files. */
void modules_abandon_unmapped(struct modules *modules);
/* Naming runs without the table's lock, between these two calls. The second copies the names, which
 * replace the earlier ones unless they are empty. Past SAVED_NAMES_BYTES_MAX, the oldest go. */
void module_begin_naming(struct module *module);
void modules_end_naming(struct modules *modules, uint64_t serial, const struct buffer *names);

/* Frees the modules with no mapping, pin or mark, and clears the marks. */
void modules_sweep(struct modules *modules);
/* For a forked child, which inherits none of the descriptors. */
void modules_forget_files(struct modules *modules);
void modules_free(struct modules *modules);
