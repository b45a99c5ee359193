/* libdebuginfod cannot be asked where a file would be, and may not enter a host. So this follows
 * its layout, FOLDER/BUILD_ID/debuginfo, which the tests compare with the installed library's. */
#include "collector/symbol/debug_cache.h"

#include "collector/base/access.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static struct {
    bool is_located;
    char usual[SETTING_PATH_MAX];
    char old[SETTING_PATH_MAX];
    const char *_Atomic chosen; /* one of those; null until it is first needed */
    const struct downloader *downloader;
} cache;

void debug_cache_locate(const struct settings *settings)
{
    if (cache.is_located)
        return;
    memcpy(cache.usual, settings->debug_cache, sizeof cache.usual);
    memcpy(cache.old, settings->old_debug_cache, sizeof cache.old);
    cache.is_located = true;
}

void debug_cache_use_downloader(const struct downloader *downloader)
{
    cache.downloader = downloader;
}

/* The choice waits until now so that no program's start depends on its home folder. */
const char *debug_cache_folder(void)
{
    struct stat status;
    if (cache.is_located && !cache.chosen)
        cache.chosen = cache.old[0] && access_stat(AT_FDCWD, cache.old, &status, 0) == 0
                           ? cache.old
                           : cache.usual;
    return cache.is_located ? cache.chosen : "";
}

bool debug_cache_path(const struct build_id *id, char path[DEBUG_PATH_MAX])
{
    const char *const folder = debug_cache_folder();
    char digits[BUILD_ID_TEXT_MAX];
    build_id_format(id->bytes, id->size, digits);
    return folder[0] && id->size > 0 &&
           snprintf(path, DEBUG_PATH_MAX, "%s/%s/debuginfo", folder, digits) < DEBUG_PATH_MAX;
}

/* An empty file is libdebuginfod's record that no server had it. */
uint64_t debug_cache_stamp(const struct build_id *id)
{
    char path[DEBUG_PATH_MAX];
    struct stat status;
    return debug_cache_path(id, path) && access_stat(AT_FDCWD, path, &status, 0) == 0 &&
                   status.st_size > 0
               ? hash_word(file_stamp(&status) + status.st_mode)
               : 0;
}

void debug_cache_request(const struct build_id *id)
{
    if (cache.downloader && id->size > 0)
        cache.downloader->request(id);
}

struct download_status debug_cache_download_status(const struct build_id *id)
{
    return cache.downloader ? cache.downloader->status(id) : (struct download_status){0};
}

uint64_t debug_cache_count_downloads(void)
{
    return cache.downloader ? cache.downloader->count_done() : 0;
}

bool missing_file_has_arrived(const struct missing_file *missing)
{
    if (missing->id.size == 0)
        return false;
    if (debug_cache_stamp(&missing->id) != missing->stamp)
        return true;
    debug_cache_request(&missing->id);
    return false;
}
