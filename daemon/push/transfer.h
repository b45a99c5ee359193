/* One POST through libcurl, and what its answer means by the endpoint's protocol. */
#pragma once

#include "daemon/push/endpoint.h"

#include <curl/curl.h>

enum { ANSWER_KEPT_BYTES = 4096 };

struct transfer {
    const struct endpoint *endpoint;
    CURLM *multi;
    CURL *curl; /* null unless it is under way */
    struct curl_slist *headers;
    size_t received_bytes; /* of head and body */
    int64_t retry_after_ns;
    char answer[ANSWER_KEPT_BYTES + 1];
    size_t answer_size;
    char error[CURL_ERROR_SIZE];
};

enum verdict {
    VERDICT_ACCEPTED,
    VERDICT_REFUSED,     /* in whole or in part; it must not be sent again */
    VERDICT_UNAVAILABLE, /* any request would have failed */
    VERDICT_FAULT,       /* the receiver failed, perhaps because of this request */
};

struct outcome {
    enum verdict verdict;
    int64_t retry_after_ns; /* the least wait that the receiver asked for, or 0 */
    struct reason cause;    /* of a failure, or a warning that came with success; or empty */
};

/* The body outlives the transfer. `owner` is the handle's CURLINFO_PRIVATE. */
int transfer_start(struct transfer *transfer, CURLM *multi, const struct endpoint *endpoint,
                   const void *body, size_t size, void *owner);
/* Ends it, whether or not libcurl is done with it. */
struct outcome transfer_end(struct transfer *transfer, CURLcode result);
