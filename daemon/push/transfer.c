#include "daemon/push/transfer.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "proto/otlp.pb-c.h"
#include "proto/output.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { RECEIVED_BYTES_MAX = 256 << 10, RETRY_AFTER_SECONDS_MAX = 600, QUOTED_BYTES_MAX = 200 };

static int64_t read_retry_after_ns(const char *text)
{
    int64_t seconds;
    const int error = parse_integer(text, 0, RETRY_AFTER_SECONDS_MAX, &seconds);
    if (error == -ERANGE)
        seconds = strchr(text, '-') ? 0 : RETRY_AFTER_SECONDS_MAX;
    else if (error < 0)
        seconds = curl_getdate(text, NULL) - time(NULL);
    return MINIMUM(MAXIMUM(seconds, 0), RETRY_AFTER_SECONDS_MAX) * SECOND_NS;
}

/* What a callback returns: anything but the size ends the transfer. */
static size_t admit(struct transfer *transfer, size_t size)
{
    transfer->received_bytes += size;
    return transfer->received_bytes <= RECEIVED_BYTES_MAX ? size : 0;
}

static size_t on_header(const char *bytes, size_t unit, size_t count, void *context)
{
    struct transfer *const transfer = context;
    char line[128] = "";
    memcpy(line, bytes, MINIMUM(unit * count, sizeof line - 1));
    const char *const wait = parse_after_prefix(line, "retry-after:");
    if (wait)
        transfer->retry_after_ns = read_retry_after_ns(wait);
    return admit(transfer, unit * count);
}

static size_t on_body(const char *bytes, size_t unit, size_t count, void *context)
{
    struct transfer *const transfer = context;
    const size_t kept = MINIMUM(unit * count, ANSWER_KEPT_BYTES - transfer->answer_size);
    memcpy(transfer->answer + transfer->answer_size, bytes, kept);
    transfer->answer_size += kept;
    return admit(transfer, unit * count);
}

/* An empty value takes away a header of libcurl's own. */
static bool add_header(struct transfer *transfer, const char *name, const char *value)
{
    CLEANUP(free_pointer) char *line = NULL;
    struct curl_slist *const longer = asprintf(&line, "%s: %s", name, value) < 0
                                          ? NULL
                                          : curl_slist_append(transfer->headers, line);
    transfer->headers = longer ? longer : transfer->headers;
    return longer != NULL;
}

static bool list_headers(struct transfer *transfer)
{
    const struct endpoint *const endpoint = transfer->endpoint;
    const bool is_otlp = endpoint->protocol == PUSH_OTLP;
    bool listed =
        add_header(transfer, "Content-Type", is_otlp ? OTLP_CONTENT_TYPE : "application/proto") &&
        add_header(transfer, "Expect", "") &&
        (is_otlp || add_header(transfer, "Connect-Protocol-Version", "1")) &&
        (!endpoint->compresses || add_header(transfer, "Content-Encoding", "gzip"));
    const struct pairs *const more = &endpoint->headers;
    for (const struct attribute *each = more->each; each < more->each + more->count; each++)
        if (!parse_after_prefix(each->key, "content-"))
            listed &= add_header(transfer, each->key, each->value);
    return listed;
}

static void set_security(CURL *curl, const struct endpoint *endpoint)
{
    if (endpoint->is_loopback)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    if (endpoint->user || endpoint->password) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, endpoint->user ? endpoint->user : "");
        curl_easy_setopt(curl, CURLOPT_PASSWORD, endpoint->password ? endpoint->password : "");
    }
    if (kept_file_path(&endpoint->authorities)) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, kept_file_path(&endpoint->authorities));
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    curl_easy_setopt(curl, CURLOPT_SSLCERT, kept_file_path(&endpoint->certificate));
    curl_easy_setopt(curl, CURLOPT_SSLKEY, kept_file_path(&endpoint->key));
    curl_easy_setopt(curl, CURLOPT_KEYPASSWD, ""); /* or OpenSSL would ask at the terminal */
}

static void release(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    transfer->curl = NULL;
    transfer->headers = NULL;
}

/* Redirects are not followed, since the credentials would go along. */
int transfer_start(struct transfer *transfer, CURLM *multi, const struct endpoint *endpoint,
                   const void *body, size_t size, void *owner)
{
    *transfer = (struct transfer){endpoint, multi, .curl = curl_easy_init()};
    CURL *const curl = transfer->curl;
    if (!curl || !list_headers(transfer)) {
        release(transfer);
        return -ENOMEM;
    }
    curl_easy_setopt(curl, CURLOPT_URL, endpoint->url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, endpoint->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, owner);
    set_security(curl, endpoint);
    if (curl_multi_add_handle(multi, curl) == CURLM_OK)
        return 0;
    release(transfer);
    return -ENOMEM;
}

/* Adds the receiver's own words, as one harmless line. */
static void quote(const struct transfer *transfer, const char *words, struct reason *cause)
{
    CLEANUP(output_free) struct output line = {0};
    if (parse_is_word(words, "") || endpoint_may_be_revealed_by(transfer->endpoint, words))
        return;
    output_text(&line, words, strnlen(words, QUOTED_BYTES_MAX), TEXT_LINE);
    const struct reason before = *cause;
    explain(cause, 0, "%.200s: %.*s", before.text, (int)line.bytes.size,
            line.bytes.data ? (const char *)line.bytes.data : "");
}

static void read_partial_success(const struct transfer *transfer, struct outcome *outcome)
{
    Pprofd__Otlp__Response *const response = pprofd__otlp__response__unpack(
        NULL, transfer->answer_size, (const uint8_t *)transfer->answer);
    const Pprofd__Otlp__PartialSuccess *const part = response ? response->partial_success : NULL;
    if (part && (part->rejected_profiles > 0 || part->error_message[0])) {
        outcome->verdict = part->rejected_profiles > 0 ? VERDICT_REFUSED : VERDICT_ACCEPTED;
        explain(&outcome->cause, 0, "it %s",
                part->rejected_profiles > 0 ? "rejected some sample types" : "gave a warning");
        quote(transfer, part->error_message, &outcome->cause);
    }
    if (response)
        pprofd__otlp__response__free_unpacked(response, NULL);
}

static void explain_status(const struct transfer *transfer, long status, struct reason *cause)
{
    const bool is_otlp = transfer->endpoint->protocol == PUSH_OTLP;
    const bool is_denied = status == 401 || status == 403 || status == 407;
    explain(cause, 0, "it answered with status %ld%s", status,
            is_denied                  ? "; check the credentials"
            : status / 100 == 3        ? ", a redirect, which is not followed"
            : status == 404 && is_otlp ? " (a Collector needs a pipeline for profiles)"
                                       : "");
    if (is_denied || status / 100 == 3)
        return;
    Pprofd__Otlp__Status *const message =
        is_otlp ? pprofd__otlp__status__unpack(NULL, transfer->answer_size,
                                               (const uint8_t *)transfer->answer)
                : NULL;
    quote(transfer, message && message->message[0] ? message->message : transfer->answer, cause);
    if (message)
        pprofd__otlp__status__free_unpacked(message, NULL);
}

/* By OTLP's specification, and for Pyroscope as Grafana Alloy does. */
static enum verdict judge(enum push_protocol protocol, long status)
{
    if (status / 100 == 2)
        return VERDICT_ACCEPTED;
    if (status == 429 || status == 502 || status == 503 || status == 504)
        return VERDICT_UNAVAILABLE;
    if (protocol == PUSH_PYROSCOPE && (status == 408 || status / 100 == 5))
        return VERDICT_FAULT;
    return VERDICT_REFUSED;
}

/* A status counts even if the rest of its answer never came, so that nothing is sent twice. */
struct outcome transfer_end(struct transfer *transfer, CURLcode result)
{
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_multi_remove_handle(transfer->multi, transfer->curl);
    release(transfer);
    struct outcome outcome = {VERDICT_UNAVAILABLE, .retry_after_ns = transfer->retry_after_ns};
    if (status < 200) {
        /* Of a proxy's URL, libcurl may quote the password too. */
        explain(&outcome.cause, 0, "%s", curl_easy_strerror(result));
        if (!strchr(transfer->error, '@'))
            quote(transfer, transfer->error, &outcome.cause);
        return outcome;
    }
    outcome.verdict = judge(transfer->endpoint->protocol, status);
    if (outcome.verdict != VERDICT_ACCEPTED)
        explain_status(transfer, status, &outcome.cause);
    else if (transfer->endpoint->protocol == PUSH_OTLP)
        read_partial_success(transfer, &outcome);
    return outcome;
}
