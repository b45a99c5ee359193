#include "daemon/top/from_server.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/top/url.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    CONNECT_SECONDS = 10,
    SILENCE_SECONDS = 60, /* beyond the profile's own length */
    ERROR_TEXT_MAX = 300,
    PROGRESS_COLUMNS = 48,
};
enum { HTTP_OK = 200, HTTP_UNAUTHORIZED = 401 };

struct transfer {
    const struct profile_url *url;
    struct output body;
    bool may_keep_past;
    int64_t start_ns;
    int64_t seconds_shown; /* 0 while no progress is on the screen */
    char error[CURL_ERROR_SIZE];
};

static size_t take_bytes(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *const transfer = context;
    output_bytes(&transfer->body, bytes, size * count);
    return transfer->body.error == 0 ? size * count : 0;
}

/* Go's servers answer with the present whatever `from` and `to` say. Unlike pprofd's, their
 * profiles come without this header. */
static size_t take_header(char *line, size_t size, size_t count, void *context)
{
    static const char name[] = "Cache-Control:";
    ((struct transfer *)context)->may_keep_past |=
        size * count >= strlen(name) && strncasecmp(line, name, strlen(name)) == 0;
    return size * count;
}

static int show_progress(void *context, curl_off_t expected, curl_off_t received,
                         curl_off_t to_send, curl_off_t sent)
{
    (void)expected, (void)to_send, (void)sent;
    struct transfer *const transfer = context;
    const long long seconds = (monotonic_ns() - transfer->start_ns) / SECOND_NS;
    const long long whole = transfer->url->wait_ns / SECOND_NS;
    if (seconds == transfer->seconds_shown)
        return 0;
    transfer->seconds_shown = seconds;
    struct reason line;
    if (received > 0)
        explain(&line, 0, "receiving: %lld KiB", (long long)received >> 10);
    else if (seconds <= whole)
        explain(&line, 0, "recording: %lld of %lld s", seconds, whole);
    else
        explain(&line, 0, "waiting for the answer: %lld s", seconds);
    (void)fprintf(stderr, "\r%-*s", PROGRESS_COLUMNS, line.text);
    return 0;
}

static CURLcode perform(CURL *curl, const char *token, struct transfer *transfer)
{
    const struct profile_url *const url = transfer->url;
    char *text = NULL;
    if (curl_url_get(url->url, CURLUPART_URL, &text, 0) != CURLUE_OK)
        return CURLE_OUT_OF_MEMORY;
    curl_easy_setopt(curl, CURLOPT_URL, text);
    curl_free(text);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "pprofd/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, (long)PPROF_FILE_BYTES_MAX);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!isatty(STDERR_FILENO));
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     (long)MINIMUM(url->wait_ns / SECOND_NS + SILENCE_SECONDS, INT16_MAX));
    if (url->socket_path[0])
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, url->socket_path);
    if (url->is_local)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    if (token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, (long)CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    transfer->start_ns = monotonic_ns();
    const CURLcode result = curl_easy_perform(curl);
    if (transfer->seconds_shown != 0)
        (void)fprintf(stderr, "\r%*s\r", PROGRESS_COLUMNS, "");
    return result;
}

static int explain_failure(CURL *curl, CURLcode result, const struct transfer *transfer,
                           struct reason *why)
{
    const char *const server = transfer->url->server;
    long cause = 0;
    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &cause);
    if (result == CURLE_FILESIZE_EXCEEDED || transfer->body.error == -EFBIG)
        return explain(why, -EFBIG, "the answer of %s is over the limit of %zu MiB for a profile",
                       server, PPROF_FILE_BYTES_MAX / MIB);
    if (result == CURLE_COULDNT_CONNECT && cause != 0)
        return explain_errno(why, -(int)cause, "cannot connect to %s", server);
    return explain(why, -EIO, "cannot get the profile from %s: %s", server,
                   transfer->error[0] ? transfer->error : curl_easy_strerror(result));
}

static int explain_refusal(CURL *curl, long status, const struct transfer *transfer,
                           struct reason *why)
{
    const char *const server = transfer->url->server;
    const char *elsewhere = NULL;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &elsewhere);
    if (elsewhere)
        return explain(why, -EIO, "%s answered %ld, and points to %s", server, status,
                       strchr(elsewhere, '@') ? strrchr(elsewhere, '@') + 1 : elsewhere);
    const char *const text = transfer->body.bytes.size > 0 ? transfer->body.bytes.data : "";
    size_t size = MINIMUM(transfer->body.bytes.size, ERROR_TEXT_MAX);
    while (size > 0 && (text[size - 1] == '\n' || text[size - 1] == '\r'))
        size--;
    return explain(why, -EIO, "%s answered %ld%s%.*s%s", server, status, size > 0 ? ": " : "",
                   (int)size, text,
                   status == HTTP_UNAUTHORIZED ? "; give its token with --token-file" : "");
}

static void close_curl(CURL **curl)
{
    curl_easy_cleanup(*curl);
}

int read_from_server(const struct top_request *request, struct pprof_file *file, struct reason *why)
{
    CLEANUP(profile_url_free) struct profile_url url = {0};
    struct transfer transfer = {.url = &url};
    CLEANUP(close_curl) CURL *curl = curl_easy_init();
    if (!curl)
        return explain(why, -ENOMEM, "cannot start libcurl");
    int error = profile_url_make(request, &url, why);
    if (error < 0)
        return error;
    const CURLcode result = perform(curl, request->token, &transfer);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    struct reason name;
    explain(&name, 0, "the answer of %s", url.server);
    if (result != CURLE_OK)
        error = explain_failure(curl, result, &transfer, why);
    else if (status != HTTP_OK)
        error = explain_refusal(curl, status, &transfer, why);
    else if ((request->from || request->to) && !transfer.may_keep_past)
        error = explain(why, -ERANGE,
                        "%s keeps no past, since it is not pprofd: leave out --from and --to",
                        url.server);
    else
        error = pprof_file_parse(transfer.body.bytes.data, transfer.body.bytes.size, name.text,
                                 file, why);
    output_free(&transfer.body);
    return error;
}
