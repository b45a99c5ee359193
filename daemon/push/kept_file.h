/* A file of credentials or certificates. It may be replaced while pprofd runs, and it may be for
 * root alone, whose rights pprofd-push gives up. So a copy from the start stands in for it whenever
 * it cannot be read. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/base/settings.h"

/* Zeroed, there is no file. */
struct kept_file {
    char path[SETTING_PATH_MAX];
    char copy_path[32];
};

/* `setting` is the flag or variable that gave the path, for the reason. */
int kept_file_open(struct kept_file *file, const char *path, const char *setting,
                   struct reason *why);
/* Where to read it now, or null if there is no file. */
const char *kept_file_path(const struct kept_file *file);
/* Fills an empty buffer, and adds a NUL. */
int kept_file_read(const struct kept_file *file, struct buffer *text);
