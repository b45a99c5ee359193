#include "daemon/serve/feed.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/serve/answer.h"
#include "proto/chunk_bytes.h"
#include "web/stream_format.h"

#include <endian.h>
#include <errno.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>

enum { READ_SIZE = 64 << 10 };

int feed_open(struct feed *feed, int fd, int64_t since_unix_ns)
{
    char request[128];
    const int size = snprintf(request, sizeof request,
                              "GET " STREAM_PATH "?since=%lld HTTP/1.0\r\nHost: localhost\r\n\r\n",
                              (long long)since_unix_ns);
    *feed = (struct feed){.fd = fd};
    if (send(fd, request, (size_t)size, MSG_NOSIGNAL) == size)
        return 0;
    feed_close(feed);
    return -EPIPE;
}

static int check_status(unsigned status, struct reason *why)
{
    switch (status) {
    case MHD_HTTP_OK:
        return 0;
    case MHD_HTTP_NOT_FOUND:
        return explain(why, -ENOTSUP, "it runs an older release of pprofd; restart it");
    case MHD_HTTP_UNAUTHORIZED:
        return explain(why, -ENOTSUP, "it has a token of its own; start it without --token-file");
    case MHD_HTTP_CONFLICT:
        return explain(why, -ENOTSUP, "it keeps no history; start it without --history 0");
    default:
        return explain(why, -EPROTO, "it answered with status %u", status);
    }
}

static int take_head(struct feed *feed, struct reason *why)
{
    static const char end[] = "\r\n\r\n", header[] = "\n" STREAM_HISTORY_HEADER ":";
    char *const head = feed->bytes.data;
    const size_t size = feed->bytes.size;
    if (size < ANSWER_HEAD_MAX && !memmem(head, size, end, strlen(end)))
        return 0;
    const char *const history = memmem(head, size, header, strlen(header));
    struct answer answer;
    if (answer_parse(head, size, true, &answer) < 0)
        return explain(why, -EPROTO, "it does not answer as a profiler does");
    const long long seconds = history ? strtoll(history + strlen(header), NULL, 10) : 0;
    feed->history_ns = MINIMUM(MAXIMUM(seconds, 0), INT32_MAX) * SECOND_NS;
    feed->has_head = true;
    buffer_free(&feed->bytes);
    return check_status(answer.status, why);
}

/* Of the next chunk with its size, as far as that is known. */
static uint64_t whole_size(const struct feed *feed)
{
    uint32_t size = 0;
    if (feed->bytes.size >= sizeof size)
        memcpy(&size, feed->bytes.data, sizeof size);
    return sizeof size + (uint64_t)le32toh(size);
}

static int take_chunk(struct feed *feed, struct chunk *chunk, struct reason *why)
{
    const size_t skipped = sizeof(uint32_t);
    if (whole_size(feed) - skipped > CHUNK_BYTES_MAX)
        return explain(why, -EPROTO, "it sent a chunk of over %zu MiB", CHUNK_BYTES_MAX / MIB);
    if (feed->bytes.size < whole_size(feed))
        return 0;
    const int error =
        chunk_decode((const char *)feed->bytes.data + skipped, feed->bytes.size - skipped, chunk);
    buffer_free(&feed->bytes);
    return error < 0 || chunk_count(chunk, CHUNK_STATES) == 0
               ? explain(why, -EPROTO, "it sent a chunk that cannot be read")
               : 1;
}

/* It never reads past the head or the chunk that it is in. */
int feed_read(struct feed *feed, struct chunk *chunk, size_t *read_size, struct reason *why)
{
    char bytes[READ_SIZE];
    const size_t wanted =
        feed->has_head ? (size_t)MINIMUM(whole_size(feed) - feed->bytes.size, sizeof bytes) : 1;
    const ssize_t size = recv(feed->fd, bytes, wanted, 0);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
    *read_size += (size_t)size;
    if (buffer_append(&feed->bytes, bytes, (size_t)size) < 0)
        return explain(why, -EPROTO, "there is too little memory");
    return feed->has_head ? take_chunk(feed, chunk, why) : take_head(feed, why);
}

void feed_close(struct feed *feed)
{
    close_fd(&feed->fd);
    buffer_free(&feed->bytes);
    *feed = (struct feed){.fd = -1};
}
