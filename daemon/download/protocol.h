/* The messages between a pprofd process and its pprofd-download, on a SOCK_SEQPACKET socket. The
 * latter first sends a struct reason, which is empty if it has started. Then each struct build_id
 * that it receives gets one reply, in any order. It ends when the socket closes. */
#pragma once

#include "collector/symbol/image.h"

#define DOWNLOADER_NAME "pprofd-download"

struct download_reply {
    struct build_id id;
    int32_t error; /* 0 if the file is now in the cache, or a negative errno */
};
