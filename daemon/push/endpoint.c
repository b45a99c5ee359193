#include "daemon/push/endpoint.h"

#include "collector/base/explain.h"
#include "collector/base/parse.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define GENERAL_PREFIX "OTEL_EXPORTER_OTLP_"
#define PROFILES_PREFIX GENERAL_PREFIX "PROFILES_"

enum { TIMEOUT_DEFAULT_MS = 10 * 1000, TIMEOUT_MS_MAX = 600 * 1000, SECRET_PIECE_BYTES = 6 };

static const struct {
    const char *title, *flag, *header_flag, *path;
} protocols[PUSH_PROTOCOL_COUNT] = {
    [PUSH_OTLP] = {"the OTLP receiver", "--push-otlp", "--push-otlp-headers",
                   "/v1development/profiles"},
    [PUSH_PYROSCOPE] = {"Pyroscope", "--push-pyroscope", "--push-pyroscope-headers",
                        "/push.v1.PusherService/Push"},
};

struct variable {
    char name[64];
    const char *value; /* or null */
    bool is_for_profiles;
};

const char *variable_text(const char *name)
{
    const char *const value = getenv(name);
    return value && !parse_is_word(value, "") ? value : NULL;
}

/* The one for profiles wins over the one for all signals. */
static struct variable otlp_variable(const char *suffix)
{
    struct variable variable;
    (void)snprintf(variable.name, sizeof variable.name, PROFILES_PREFIX "%s", suffix);
    variable.is_for_profiles = variable_text(variable.name) != NULL;
    if (!variable.is_for_profiles)
        (void)snprintf(variable.name, sizeof variable.name, GENERAL_PREFIX "%s", suffix);
    variable.value = variable_text(variable.name);
    return variable;
}

static void url_free(CURLU **url)
{
    curl_url_cleanup(*url);
}

/* Null if it has none. Nobody sets libcurl's allocator, so `free` takes it. */
static char *url_part(CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    return curl_url_get(url, part, &text, flags) == CURLUE_OK ? text : NULL;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

/* A URL that has the ending already is left as it is. */
static bool extend_path(CURLU *url, const char *ending)
{
    CLEANUP(free_pointer) char *path = url_part(url, CURLUPART_PATH, 0);
    CLEANUP(free_pointer) char *longer = NULL;
    if (!path)
        return false;
    size_t length = strlen(path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    if (length >= strlen(ending) &&
        strncmp(path + length - strlen(ending), ending, strlen(ending)) == 0)
        length -= strlen(ending);
    return asprintf(&longer, "%.*s%s", (int)length, path, ending) >= 0 &&
           curl_url_set(url, CURLUPART_PATH, longer, 0) == CURLUE_OK;
}

/* `ending` may be null. */
static int read_url(struct endpoint *endpoint, const char *given, const char *ending,
                    const char *setting, struct reason *why)
{
    char text[PUSH_URL_MAX];
    CLEANUP(url_free) CURLU *url = curl_url();
    if (parse_url(given, text, sizeof text) < 0 || !url ||
        curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        (ending && !extend_path(url, ending)))
        return explain(why, -EINVAL, "%s: " URL_EXPECTED, setting);
    endpoint->user = url_part(url, CURLUPART_USER, CURLU_URLDECODE);
    endpoint->password = url_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE);
    curl_url_set(url, CURLUPART_USER, NULL, 0);
    curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
    endpoint->url = url_part(url, CURLUPART_URL, 0);
    CLEANUP(free_pointer) char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    CLEANUP(free_pointer) char *host = url_part(url, CURLUPART_HOST, 0);
    CLEANUP(free_pointer) char *port = url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    if (!endpoint->url || !scheme || !host || !port)
        return explain(why, -EINVAL, "%s: " URL_EXPECTED, setting);
    endpoint->is_loopback = is_loopback(host);
    (void)snprintf(endpoint->name, sizeof endpoint->name, "%s at %s://%.100s:%s",
                   protocols[endpoint->protocol].title, scheme, host, port);
    return 0;
}

/* With a URL of its own, it does not matter how the program sends its other signals. */
static int read_otlp_url(struct endpoint *endpoint, const char *given, struct reason *why)
{
    const bool is_auto = strcmp(given, PUSH_URL_AUTO) == 0;
    const struct variable protocol = otlp_variable("PROTOCOL"), url = otlp_variable("ENDPOINT");
    if (protocol.value && !parse_is_word(protocol.value, "http/protobuf") &&
        (protocol.is_for_profiles ||
         (is_auto && !url.is_for_profiles && parse_is_word(protocol.value, "grpc"))))
        return explain(why, -EINVAL,
                       "%s is \"%.40s\", but pprofd speaks only http/protobuf, as a rule on port "
                       "4318",
                       protocol.name, protocol.value);
    if (!is_auto)
        return read_url(endpoint, given, protocols[PUSH_OTLP].path, protocols[PUSH_OTLP].flag, why);
    if (!url.value)
        return explain(why, -EINVAL, "--push-otlp " PUSH_URL_AUTO " needs %s", url.name);
    return read_url(endpoint, url.value, url.is_for_profiles ? NULL : protocols[PUSH_OTLP].path,
                    url.name, why);
}

/* The program may read these too, by rules of its own, so a bad one does not stop it. */
static void read_otlp_options(struct endpoint *endpoint, struct reporter *reporter)
{
    const struct variable timeout = otlp_variable("TIMEOUT");
    const struct variable compression = otlp_variable("COMPRESSION");
    int64_t timeout_ms = TIMEOUT_DEFAULT_MS;
    if (timeout.value && parse_integer(timeout.value, 0, INT32_MAX, &timeout_ms) < 0)
        report_say(reporter, "warning: %s is ignored: it is not a whole number of milliseconds",
                   timeout.name);
    endpoint->timeout_ms = timeout_ms == 0 ? TIMEOUT_MS_MAX : MINIMUM(timeout_ms, TIMEOUT_MS_MAX);
    endpoint->compresses = !compression.value || !parse_is_word(compression.value, "none");
    if (compression.value && endpoint->compresses && !parse_is_word(compression.value, "gzip"))
        report_say(reporter, "warning: %s is ignored: it is neither gzip nor none",
                   compression.name);
}

static int check_headers(const struct pairs *headers, struct reason *why)
{
    for (const struct attribute *each = headers->each; each < headers->each + headers->count;
         each++) {
        for (const char *letter = each->key; *letter; letter++)
            if (!isalnum((unsigned char)*letter) && !strchr("!#$%&'*+-.^_`|~", *letter))
                return explain(why, -EINVAL, "a header's name has a character that HTTP forbids");
        for (const char *letter = each->value; *letter; letter++)
            if (iscntrl((unsigned char)*letter) && *letter != '\t')
                return explain(why, -EINVAL, "a header's value has a control character");
    }
    return 0;
}

static int keep_named_file(struct kept_file *file, const char *suffix, struct reason *why)
{
    const struct variable path = otlp_variable(suffix);
    return path.value ? kept_file_open(file, path.value, path.name, why) : 0;
}

static int read_otlp_credentials(struct endpoint *endpoint, struct reason *why)
{
    const struct variable headers = otlp_variable("HEADERS");
    struct reason cause;
    if (headers.value &&
        (pairs_parse_list(&endpoint->variable_headers, headers.value, &cause) < 0 ||
         check_headers(&endpoint->variable_headers, &cause) < 0))
        return explain(why, -EINVAL, "%s: %.400s", headers.name, cause.text);
    int error = keep_named_file(&endpoint->authorities, "CERTIFICATE", why);
    if (error == 0)
        error = keep_named_file(&endpoint->certificate, "CLIENT_CERTIFICATE", why);
    return error < 0 ? error : keep_named_file(&endpoint->key, "CLIENT_KEY", why);
}

/* Without the space around it. Null if it is unset or blank. */
static char *copy_variable(const char *name)
{
    const char *const value = variable_text(name);
    char *const copy = value ? strdup(value) : NULL;
    if (copy)
        parse_text(value, copy, strlen(value) + 1);
    return copy;
}

/* By the variables of Pyroscope's own agents. */
static int read_pyroscope_credentials(struct endpoint *endpoint, struct reason *why)
{
    if (!endpoint->user)
        endpoint->user = copy_variable("PYROSCOPE_BASIC_AUTH_USER");
    if (!endpoint->password)
        endpoint->password = copy_variable("PYROSCOPE_BASIC_AUTH_PASSWORD");
    CLEANUP(free_pointer) char *tenant = copy_variable("PYROSCOPE_TENANT_ID");
    struct reason cause = {"out of memory"};
    if (tenant && (pairs_set(&endpoint->variable_headers, "X-Scope-OrgID", tenant) < 0 ||
                   check_headers(&endpoint->variable_headers, &cause) < 0))
        return explain(why, -EINVAL, "PYROSCOPE_TENANT_ID: %.400s", cause.text);
    return 0;
}

static int read_header_file(const struct kept_file *file, struct pairs *headers, struct reason *why)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const int error = kept_file_read(file, &text);
    if (error < 0)
        return explain_errno(why, error, "it cannot be read");
    if (strlen(text.data) + 1 != text.size)
        return explain(why, -EINVAL, "it is not ASCII or UTF-8 text");
    if (pairs_parse_lines(headers, text.data, why) < 0 || check_headers(headers, why) < 0)
        return -EINVAL;
    return headers->count > 0 ? 0 : explain(why, -EINVAL, "it has no header");
}

/* The file's win over the variables'. */
static int read_headers(struct endpoint *endpoint, struct reason *why)
{
    CLEANUP(pairs_free) struct pairs headers = {.ignores_case = true};
    if (endpoint->header_file.path[0] &&
        read_header_file(&endpoint->header_file, &headers, why) < 0)
        return -EINVAL;
    const struct pairs *const others = &endpoint->variable_headers;
    for (const struct attribute *each = others->each; each < others->each + others->count; each++)
        if (!pairs_find(&headers, each->key) && pairs_set(&headers, each->key, each->value) < 0)
            return explain(why, -E2BIG, "there are over %d headers in all", PAIRS_MAX);
    const struct pairs replaced = endpoint->headers;
    endpoint->headers = headers;
    headers = replaced;
    return 0;
}

void endpoint_refresh(struct endpoint *endpoint)
{
    struct reason unused;
    if (endpoint->header_file.path[0])
        read_headers(endpoint, &unused);
}

int endpoint_open(struct endpoint *endpoint, enum push_protocol protocol,
                  const struct settings *settings, struct reporter *reporter, struct reason *why)
{
    const bool is_otlp = protocol == PUSH_OTLP;
    const struct push_setting *const given =
        is_otlp ? &settings->push_otlp : &settings->push_pyroscope;
    const char *const header_flag = protocols[protocol].header_flag;
    const char *const authorities = variable_text("SSL_CERT_FILE");
    endpoint->protocol = protocol;
    endpoint->timeout_ms = TIMEOUT_DEFAULT_MS;
    endpoint->variable_headers.ignores_case = true;
    int error = is_otlp ? read_otlp_url(endpoint, given->url, why)
                        : read_url(endpoint, given->url, protocols[protocol].path,
                                   protocols[protocol].flag, why);
    if (error == 0)
        error = is_otlp ? read_otlp_credentials(endpoint, why)
                        : read_pyroscope_credentials(endpoint, why);
    if (error == 0 && authorities && !endpoint->authorities.path[0] &&
        parse_after_prefix(endpoint->url, "https:"))
        error = kept_file_open(&endpoint->authorities, authorities, "SSL_CERT_FILE", why);
    if (error == 0 && given->header_file[0])
        error = kept_file_open(&endpoint->header_file, given->header_file, header_flag, why);
    struct reason cause;
    if (error == 0 && read_headers(endpoint, &cause) < 0)
        error =
            explain(why, -EINVAL, "%s %.200s: %.200s", header_flag, given->header_file, cause.text);
    if (error == 0 && is_otlp)
        read_otlp_options(endpoint, reporter);
    return error;
}

/* A receiver may quote only a part of a secret. */
static bool has_piece_of(const char *text, const char *secret)
{
    const size_t length = secret ? strlen(secret) : 0;
    const size_t piece = MINIMUM(length, (size_t)SECRET_PIECE_BYTES);
    for (size_t i = 0; piece > 0 && i + piece <= length; i++)
        if (memmem(text, strlen(text), secret + i, piece))
            return true;
    return false;
}

bool endpoint_may_be_revealed_by(const struct endpoint *endpoint, const char *text)
{
    bool may = has_piece_of(text, endpoint->user) || has_piece_of(text, endpoint->password) ||
               has_piece_of(text, strchr(endpoint->url, '?')) ||
               ((endpoint->user || endpoint->password) && strcasestr(text, "basic"));
    for (size_t i = 0; i < endpoint->headers.count; i++)
        may |= has_piece_of(text, endpoint->headers.each[i].value);
    return may;
}
