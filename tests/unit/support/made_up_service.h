/* A profile service whose every snapshot is read afresh from a file, so that a test chooses exactly
 * what the web module is given. Each line holds fields separated by tabs, and "|" stands for a
 * line end within one:
 *
 *     module  SERIAL  START  LIMIT  BIAS  PATH
 *     comment TEXT
 *     delay   MILLISECONDS that opening a module takes
 *     sample  PID  KEY  VALUE x 4  THREAD  LABELS  FRAME, from the root ...
 *
 * A frame is "@MODULE_INDEX OFFSET", "!MARKER" or text. */
#pragma once

#include "collector/store/service.h"

#include <stdatomic.h>

enum { MADE_UP_PERIOD = 10000000 };

struct made_up_service {
    struct profile_service service;
    const char *path;
    struct profile_request *requests[OPEN_REQUESTS_MAX];
    atomic_int open; /* requests begun and not ended; also served as GAUGE_THREADS */
    int delay_ms;
};

void made_up_service_open(struct made_up_service *made_up, const char *path);
void made_up_service_close(struct made_up_service *made_up);
