/* The debuginfod cache, which is only read here, and the downloads that fill it. Nothing here uses
 * the network: a pprofd process that was given --debuginfod passes its requests to another. */
#pragma once

#include "collector/base/settings.h"
#include "collector/symbol/debug_path.h"
#include "collector/symbol/image.h"

enum download_state {
    DOWNLOAD_NOT_ASKED,
    DOWNLOAD_UNDER_WAY,
    DOWNLOAD_NOT_FOUND, /* every server said that it has no such file */
    DOWNLOAD_FAILED,
    DOWNLOAD_DONE,
};

struct download_status {
    enum download_state state;
    int error; /* a negative errno, with DOWNLOAD_FAILED */
};

/* Any thread may call these, and none waits for a server. */
struct downloader {
    /* May be called any number of times for one file. It decides when to ask a server again. */
    void (*request)(const struct build_id *id);
    struct download_status (*status)(const struct build_id *id);
    /* How many downloads have succeeded. */
    uint64_t (*count_done)(void);
};

/* A debug file or a supplement that was looked for in vain. Zero for none. */
struct missing_file {
    struct build_id id;
    uint64_t stamp; /* of its place in the cache, from before it was looked for */
};

/* These two hold for the whole process. Call them before any thread looks up a name; later calls of
 * the first do nothing. Without it there is no cache. */
void debug_cache_locate(const struct settings *settings);
void debug_cache_use_downloader(const struct downloader *downloader);

/* Empty if there is none. The folder need not exist. */
const char *debug_cache_folder(void);
/* Where the cache would have a file. False if there is no such place. */
bool debug_cache_path(const struct build_id *id, char path[DEBUG_PATH_MAX]);
/* Changes with that file; 0 if there is none. */
uint64_t debug_cache_stamp(const struct build_id *id);

/* These do nothing, and give zeros, without a downloader. */
void debug_cache_request(const struct build_id *id);
struct download_status debug_cache_download_status(const struct build_id *id);
uint64_t debug_cache_count_downloads(void);

/* Whether the cache has got the file since. If not, it is requested again. */
bool missing_file_has_arrived(const struct missing_file *missing);
