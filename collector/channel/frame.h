/* A frame is one word: a module's number and an offset in it. That outlives the module's place
 * in memory, and is the same in every process that maps the same file. */
#pragma once

#include "collector/base/common.h"

typedef uint64_t frame_t;

enum {
    STACK_FRAMES_MAX = 640,  /* native frames kept, counted from the leaf */
    SAMPLE_FRAMES_MAX = 960, /* with markers and a runtime's frames; Pyroscope keeps 1,000 */
    FRAME_OFFSET_BITS = 48,
};

/* Module numbers that stand for no module. */
enum {
    FRAME_MARKER = 0, /* the offset is an enum marker */
    FRAME_TEXT = 1,   /* the offset finds "NAME\nFILE\nLINE" in the owner's text */
    FRAME_FIRST_MODULE = 2,
};

/* Frames in brackets, which stand for what is missing. */
enum marker {
    MARKER_NONE,
    MARKER_TRUNCATED, /* at the root end: the stack was deeper than what is kept */
    MARKER_LOST,      /* at the leaf end: sampled, but there was no room to keep the rest */
    MARKER_UNSAMPLED, /* at the leaf end: time that no sample covered */
    /* At the root end: why the walk stopped early. */
    MARKER_NO_UNWIND_INFO,
    MARKER_BAD_UNWIND_INFO,
    MARKER_UNREADABLE_STACK,
    MARKER_UNKNOWN_CODE,
    MARKER_NO_ROOM,
    MARKER_OTHER_STACK,
    MARKER_COUNT,
    MARKER_FIRST_FAILURE = MARKER_NO_UNWIND_INFO,
};

static inline frame_t frame_make(uint32_t module, uint64_t offset)
{
    return (frame_t)module << FRAME_OFFSET_BITS | (offset & ((1ULL << FRAME_OFFSET_BITS) - 1));
}

static inline uint32_t frame_module(frame_t frame)
{
    return (uint32_t)(frame >> FRAME_OFFSET_BITS);
}

/* In an ELF module, the address as the file's own tables give it; elsewhere, the address in
 * memory. For a caller it is already one less than the return address. */
static inline uint64_t frame_offset(frame_t frame)
{
    return frame & ((1ULL << FRAME_OFFSET_BITS) - 1);
}

static inline frame_t frame_marker(enum marker marker)
{
    return frame_make(FRAME_MARKER, marker);
}

/* The frame's name in a profile, brackets included. */
const char *marker_name(enum marker marker);

enum { MODULE_PATH_MAX = 512, MODULE_NAME_MAX = 64, BUILD_ID_MAX = 32 };

enum { BUILD_ID_TEXT_MAX = 2 * BUILD_ID_MAX + 1 };
/* In hexadecimal. */
void build_id_format(const uint8_t *bytes, size_t size, char text[BUILD_ID_TEXT_MAX]);

enum module_kind {
    MODULE_ELF,       /* an executable, a library or the vDSO */
    MODULE_ANONYMOUS, /* other executable memory; `path` is the mapping's name */
};

struct module_info {
    uint64_t serial; /* never reused in this process, unlike a module's number */
    /* The executable mapping, as in /proc/PID/maps of the first process seen to have it. */
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
    uint64_t bias; /* a frame's offset plus this is its address in that mapping */
    uint8_t kind;  /* enum module_kind */
    /* Known only from another user's process, so no path may be derived from it or its file. */
    uint8_t untrusted;
    uint8_t build_id_size;
    uint8_t build_id[BUILD_ID_MAX];
    char path[MODULE_PATH_MAX]; /* for display and to find debug files; may be stale */
    /* The link through which the program was started, without its directory; or empty. */
    char started_as[MODULE_NAME_MAX];
};
