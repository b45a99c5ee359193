/* A service's HTTP/1.0 response. The service may belong to any user, so none of it is trusted. */
#pragma once

#include "collector/base/common.h"

enum { ANSWER_HEAD_MAX = 8192 };

enum answer_header {
    ANSWER_CONTENT_TYPE,
    ANSWER_CONTENT_DISPOSITION,
    ANSWER_ALLOW,
    ANSWER_RETRY_AFTER,
    ANSWER_WWW_AUTHENTICATE,
    ANSWER_HEADER_COUNT,
};

/* The only headers that are passed on. */
extern const char *const answer_header_names[ANSWER_HEADER_COUNT];

/* Points into the bytes that it was read from. */
struct answer {
    unsigned status;
    const char *headers[ANSWER_HEADER_COUNT]; /* printable ASCII, or null */
    const char *body;
    size_t body_size;
};

/* Reads all that the service sent, and changes the head in place. Fails with -ENODATA if it was
 * cut short, and with -EPROTO if it is anything but a success or an error: a redirect is refused.
 * `head_only` is for the answer to HEAD. */
int answer_parse(char *bytes, size_t size, bool head_only, struct answer *answer);
