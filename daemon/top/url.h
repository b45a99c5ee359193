/* From what was typed to the URL of a profile. */
#pragma once

#include "collector/base/listen.h"
#include "daemon/top/request.h"

#include <curl/curl.h>

/* Zero one to begin. */
struct profile_url {
    CURLU *url;
    char socket_path[LISTEN_TEXT_MAX]; /* of a Unix socket, or empty */
    bool is_local;
    char server[LISTEN_TEXT_MAX]; /* for messages: it never has a password */
    int64_t wait_ns;              /* how long a running program will take to record it */
};

/* The caller frees the URL whatever the result. A parameter in the source wins over a flag. */
int profile_url_make(const struct top_request *request, struct profile_url *url,
                     struct reason *why);
void profile_url_free(struct profile_url *url);
