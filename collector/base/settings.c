/* The table of settings, and how each is read. */
#include "collector/base/settings.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "collector/base/runtime_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { HISTORY_MAX_HOURS = 24, HEAP_RATE_MAX_GIB = 1, TOKEN_FILE_MAX = 1024, PUSH_MINUTES_MAX = 5 };
enum { STORED_HISTORY_MAX_DAYS = 90, STORE_SIZE_MIN_KIB = 256, MEMORY_BESIDE_STORE_MINUTES = 15 };

#define HOUR_NS (3600 * SECOND_NS)

static int set_listen(struct settings *settings, const char *value, struct reason *why)
{
    const bool use_daemon = parse_is_word(value, "daemon");
    const int error = use_daemon ? 0 : listen_address_parse(value, &settings->listen, why);
    if (!error)
        settings->use_daemon = use_daemon;
    return error;
}

static int set_name(struct settings *settings, const char *value, struct reason *why)
{
    char name[SERVICE_NAME_MAX];
    if (parse_text(value, name, sizeof name) < 0 || name[0] == '\0')
        return explain(why, -ERANGE, "a name has 1 to %d bytes", SERVICE_NAME_MAX - 1);
    for (const char *letter = name; *letter; letter++)
        if (*letter == '/' || (unsigned char)*letter < ' ')
            return explain(why, -EINVAL, "\"%s\" holds a slash or a control character", name);
    strcpy(settings->name, name);
    return 0;
}

static int set_hz(struct settings *settings, const char *value, struct reason *why)
{
    int64_t hz;
    const int error = parse_integer(value, 1, HZ_MAX, &hz);
    if (error)
        return explain(why, error, "\"%s\" is not a whole number from 1 to %d", value, HZ_MAX);
    settings->hz = (int)hz;
    return 0;
}

static int set_clock(struct settings *settings, const char *value, struct reason *why)
{
    if (!parse_is_word(value, "auto") && !parse_is_word(value, "tick"))
        return explain(why, -EINVAL, "\"%s\" is neither auto nor tick", value);
    settings->tick_only = parse_is_word(value, "tick");
    return 0;
}

static int set_history(struct settings *settings, const char *value, struct reason *why)
{
    int64_t history_ns;
    int error = parse_duration(value, &history_ns);
    if (!error && history_ns > STORED_HISTORY_MAX_DAYS * 24 * HOUR_NS)
        error = -ERANGE;
    if (error)
        return explain(
            why, error,
            "\"%s\" is not a duration from 0 to %dh, or to %dd with --store, such as 90s or 15m",
            value, HISTORY_MAX_HOURS, STORED_HISTORY_MAX_DAYS);
    settings->history_ns = history_ns;
    return 0;
}

static int set_switch(bool *field, const char *value, struct reason *why)
{
    const int error = parse_boolean(value, field);
    return error ? explain(why, error, "\"%s\" is neither on nor off", value) : 0;
}

static int set_heap(struct settings *settings, const char *value, struct reason *why)
{
    return set_switch(&settings->heap, value, why);
}

static int set_locks(struct settings *settings, const char *value, struct reason *why)
{
    return set_switch(&settings->locks, value, why);
}

static int set_heap_rate(struct settings *settings, const char *value, struct reason *why)
{
    int64_t bytes;
    int error = parse_size(value, &bytes);
    if (!error && (bytes < 1 || bytes > (int64_t)HEAP_RATE_MAX_GIB << 30))
        error = -ERANGE;
    if (error)
        return explain(why, error, "\"%s\" is not a size from 1 to %dGiB, such as 64k or 1MiB",
                       value, HEAP_RATE_MAX_GIB);
    settings->heap_rate_bytes = bytes;
    return 0;
}

static int set_path(char field[SETTING_PATH_MAX], const char *value, struct reason *why)
{
    const int error = parse_path(value, field, SETTING_PATH_MAX);
    if (error == -EINVAL || error == -ERANGE)
        return explain(why, error, "a full path has 1 to %d bytes", SETTING_PATH_MAX - 1);
    return error ? explain_errno(why, error, "cannot find the current directory") : 0;
}

static int set_token_file(struct settings *settings, const char *value, struct reason *why)
{
    return set_path(settings->token_file, value, why);
}

static int set_runtime_dir(struct settings *settings, const char *value, struct reason *why)
{
    return set_path(settings->runtime_dir, value, why);
}

static int set_store(struct settings *settings, const char *value, struct reason *why)
{
    return set_path(settings->store, value, why);
}

static int set_store_size(struct settings *settings, const char *value, struct reason *why)
{
    int64_t bytes;
    int error = parse_size(value, &bytes);
    if (!error && bytes < (int64_t)STORE_SIZE_MIN_KIB << 10)
        error = -ERANGE;
    if (error)
        return explain(why, error, "\"%s\" is not a size of at least %dKiB, such as 200MiB or 2GiB",
                       value, STORE_SIZE_MIN_KIB);
    settings->store_bytes = bytes;
    return 0;
}

static int set_url(char field[PUSH_URL_MAX], const char *value, struct reason *why)
{
    char url[PUSH_URL_MAX];
    const int error = parse_url(value, url, sizeof url);
    if (error == -ERANGE)
        return explain(why, error, "a URL has up to %d bytes", PUSH_URL_MAX - 1);
    if (error)
        return explain(why, error, URL_EXPECTED);
    strcpy(field, url);
    return 0;
}

static int set_push_otlp(struct settings *settings, const char *value, struct reason *why)
{
    if (!parse_is_word(value, PUSH_URL_AUTO))
        return set_url(settings->push_otlp.url, value, why);
    strcpy(settings->push_otlp.url, PUSH_URL_AUTO);
    return 0;
}

static int set_push_pyroscope(struct settings *settings, const char *value, struct reason *why)
{
    return set_url(settings->push_pyroscope.url, value, why);
}

static int set_otlp_headers(struct settings *settings, const char *value, struct reason *why)
{
    return set_path(settings->push_otlp.header_file, value, why);
}

static int set_pyroscope_headers(struct settings *settings, const char *value, struct reason *why)
{
    return set_path(settings->push_pyroscope.header_file, value, why);
}

static int set_push_interval(struct settings *settings, const char *value, struct reason *why)
{
    int64_t interval_ns;
    int error = parse_duration(value, &interval_ns);
    if (!error && (interval_ns < SECOND_NS || interval_ns > PUSH_MINUTES_MAX * 60 * SECOND_NS))
        error = -ERANGE;
    if (error)
        return explain(why, error, "\"%s\" is not a duration from 1s to %dm", value,
                       PUSH_MINUTES_MAX);
    settings->push_interval_ns = interval_ns;
    return 0;
}

static int set_signal(struct settings *settings, const char *value, struct reason *why)
{
    const int error = parse_realtime_signal(value, &settings->signal);
    if (error)
        return explain(why, error, "\"%s\" is not a real-time signal: %d to %d, RTMIN+N or RTMAX-N",
                       value, SIGRTMIN, SIGRTMAX);
    return 0;
}

static int set_output(struct settings *settings, const char *value, struct reason *why)
{
    if (value[0] == '\0' || strlen(value) >= sizeof settings->output)
        return explain(why, -ERANGE, "a path has 1 to %d bytes", SETTING_PATH_MAX - 1);
    strcpy(settings->output, value);
    return 0;
}

static int set_profile(struct settings *settings, const char *value, struct reason *why)
{
    static const char *const names[] = {"profile", "wall",   "threads", "goroutine", "threadcreate",
                                        "heap",    "allocs", "mutex",   "block"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (parse_is_word(value, names[i]) || (i == 0 && parse_is_word(value, "cpu"))) {
            strcpy(settings->profile, names[i]);
            return 0;
        }
    return explain(why, -EINVAL,
                   "\"%s\" is not one of profile, wall, threads, threadcreate, heap, allocs, mutex "
                   "and block",
                   value);
}

static int set_supervise(struct settings *settings, const char *value, struct reason *why)
{
    return set_switch(&settings->supervise, value, why);
}

static int set_children(struct settings *settings, const char *value, struct reason *why)
{
    return set_switch(&settings->children, value, why);
}

static int set_debuginfod(struct settings *settings, const char *value, struct reason *why)
{
    return set_switch(&settings->debuginfod, value, why);
}

static int set_seconds(struct settings *settings, const char *value, struct reason *why)
{
    int64_t duration_ns;
    int error = parse_duration(value, &duration_ns);
    if (!error && (duration_ns == 0 || duration_ns > HISTORY_MAX_HOURS * HOUR_NS))
        error = -ERANGE;
    if (error)
        return explain(why, error,
                       "\"%s\" is not a duration above 0 and up to %dh, such as 10 or 2m", value,
                       HISTORY_MAX_HOURS);
    settings->duration_ns = duration_ns;
    return 0;
}

/* For a flag that is no setting of a profiler. Its command reads it with invocation_flag. */
static int set_nothing(struct settings *settings, const char *value, struct reason *why)
{
    (void)settings, (void)value, (void)why;
    return 0;
}

const struct setting settings_table[] = {
    {"listen", "ADDR", "PPROFD_LISTEN", "127.0.0.1:6060",
     "PORT, HOST:PORT, [IPV6]:PORT or unix:PATH",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_OPEN, set_listen},
    {"name", "NAME", "PPROFD_NAME", NULL, "service name, if not the program's",
     SCOPE_RUN | SCOPE_ATTACH, set_name},
    {"hz", "N", "PPROFD_HZ", "100", "samples per CPU-second of each thread",
     SCOPE_RUN | SCOPE_ATTACH, set_hz},
    {"clock", "NAME", "PPROFD_CLOCK", "auto", "auto, or tick to sample without perf events",
     SCOPE_RUN, set_clock},
    {"history", "TIME", "PPROFD_HISTORY", "15m",
     "how long profiles are kept; 0 samples only on request",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH, set_history},
    {"store", "DIR", "PPROFD_STORE", NULL,
     "keep the history on disk too, by default for " STORED_HISTORY,
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_store},
    {"store-size", "SIZE", "PPROFD_STORE_SIZE", "1GiB",
     "the most that the store may take; the oldest goes first",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_store_size},
    {"push-otlp", "URL", "PPROFD_PUSH_OTLP", NULL,
     "push profiles by OTLP/HTTP; auto takes OTEL_* variables",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_push_otlp},
    {"push-otlp-headers", "FILE", "PPROFD_PUSH_OTLP_HEADERS", NULL,
     "lines of \"Name: value\" to send there, as credentials",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_otlp_headers},
    {"push-pyroscope", "URL", "PPROFD_PUSH_PYROSCOPE", NULL, "push profiles to Pyroscope",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_push_pyroscope},
    {"push-pyroscope-headers", "FILE", "PPROFD_PUSH_PYROSCOPE_HEADERS", NULL,
     "lines of \"Name: value\" to send there, as credentials",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_pyroscope_headers},
    {"push-interval", "TIME", "PPROFD_PUSH_INTERVAL", "10s", "the length of each pushed profile",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_push_interval},
    {"heap", NULL, NULL, NULL, "add the heap and allocs profiles", SCOPE_RUN, set_heap},
    {"heap-rate", "SIZE", "PPROFD_HEAP_RATE", "512KiB", "mean bytes allocated between heap samples",
     SCOPE_RUN, set_heap_rate},
    {"locks", NULL, NULL, NULL, "add the mutex and block profiles", SCOPE_RUN, set_locks},
    {"token-file", "PATH", "PPROFD_TOKEN_FILE", NULL,
     "the token that requests need, as a bearer token or password",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_OPEN | SCOPE_TOP, set_token_file},
    {"runtime-dir", "DIR", "PPROFD_RUNTIME_DIR", "/run/pprofd",
     "where the sockets of --listen daemon live", SCOPE_RUN | SCOPE_SERVE | SCOPE_PS | SCOPE_ATTACH,
     set_runtime_dir},
    {"signal", "SIGNAL", "PPROFD_SIGNAL", NULL, "real-time signal to use, if not any free one",
     SCOPE_RUN, set_signal},
    {"supervise", NULL, "PPROFD_SUPERVISE", NULL,
     "stay as the parent, and give the program no thread", SCOPE_RUN | SCOPE_NOT_LIBRARY,
     set_supervise},
    {"children", NULL, "PPROFD_CHILDREN", NULL, "add its descendants, present and future",
     SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_children},
    {"debuginfod", NULL, "PPROFD_DEBUGINFOD", NULL,
     "download missing debug files from DEBUGINFOD_URLS",
     SCOPE_RUN | SCOPE_SERVE | SCOPE_ATTACH | SCOPE_OPEN | SCOPE_NOT_LIBRARY, set_debuginfod},
    {"output", "FILE", "PPROFD_OUTPUT", NULL,
     "write one profile at the end: .html, .folded, or pprof",
     SCOPE_RUN | SCOPE_ATTACH | SCOPE_NOT_LIBRARY, set_output},
    {"profile", "NAME", "PPROFD_PROFILE", "profile",
     "the kind for --output, such as wall; profile is CPU time",
     SCOPE_RUN | SCOPE_ATTACH | SCOPE_TOP | SCOPE_NOT_LIBRARY, set_profile},
    {"seconds", "TIME", NULL, "30", "how long to record for --output", SCOPE_ATTACH | SCOPE_TOP,
     set_seconds},
    {"from", "TIME", NULL, NULL, "the start of a past window: -5m, Unix seconds or RFC 3339",
     SCOPE_TOP, set_nothing},
    {"to", "TIME", NULL, NULL, "its end; alone, a moment of the heap, or else a minute's end",
     SCOPE_TOP, set_nothing},
    {"target", "NAME", NULL, NULL, "one of several services: NAME or USER/NAME", SCOPE_TOP,
     set_nothing},
    {"base", "SOURCE", NULL, NULL, "show what changed since this profile", SCOPE_TOP, set_nothing},
    {"base-from", "TIME", NULL, NULL, "the base's own window, by default in the same source",
     SCOPE_TOP, set_nothing},
    {"base-to", "TIME", NULL, NULL, "the end of that window", SCOPE_TOP, set_nothing},
    {"fail-above", "PERCENT", NULL, NULL, "exit with 3 if a function's share grew by more",
     SCOPE_TOP, set_nothing},
    {0},
};

static const char *variable_or_null(const char *name)
{
    const char *const value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

/* Leaves the path empty if it would be too long. */
static void join_path(char path[SETTING_PATH_MAX], const char *folder, const char *rest)
{
    if (parse_path(folder, path, SETTING_PATH_MAX - strlen(rest)) == 0)
        memcpy(path + strlen(path), rest, strlen(rest) + 1);
}

/* By the rules of debuginfod-client-config(7). */
static void locate_debug_cache(struct settings *settings)
{
    const char *const given = variable_or_null("DEBUGINFOD_CACHE_PATH");
    const char *const caches = variable_or_null("XDG_CACHE_HOME");
    const char *const home = variable_or_null("HOME");
    if (given) {
        join_path(settings->debug_cache, given, "");
        return;
    }
    join_path(settings->old_debug_cache, home ? home : "/", "/.debuginfod_client_cache");
    if (caches)
        join_path(settings->debug_cache, caches, "/debuginfod_client");
    else
        join_path(settings->debug_cache, home ? home : "/", "/.cache/debuginfod_client");
}

void settings_default(struct settings *settings)
{
    memset(settings, 0, sizeof *settings);
    locate_debug_cache(settings);
    struct reason unused;
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (setting->initial)
            setting->set(settings, setting->initial, &unused);
}

int settings_set(struct settings *settings, const char *name, const char *value, struct reason *why)
{
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (strcmp(setting->name, name) == 0) {
            struct reason cause;
            const int error = setting->set(settings, value, &cause);
            return error ? explain(why, error, "--%s: %s", name, cause.text) : 0;
        }
    return explain(why, -EINVAL, "there is no setting --%s", name);
}

int settings_from_variable(struct settings *settings, const struct setting *setting,
                           struct reason *why)
{
    const char *value = setting->variable ? secure_getenv(setting->variable) : NULL;
    if (!value || parse_is_word(value, ""))
        return 0;
    struct reason cause;
    const int error = setting->set(settings, value, &cause);
    return error ? explain(why, error, "%s: %s", setting->variable, cause.text) : 0;
}

int settings_from_environment(struct settings *settings, struct reason *why)
{
    int error = 0;
    for (const struct setting *setting = settings_table; setting->name && !error; setting++)
        if (!(setting->scopes & SCOPE_NOT_LIBRARY))
            error = settings_from_variable(settings, setting, why);
    return error;
}

int settings_check(const struct settings *settings, struct reason *why)
{
    if (settings->store[0] && settings->history_ns == 0)
        return explain(why, -EINVAL, "--store would keep nothing with --history 0");
    if (settings_push(settings) && settings->history_ns == 0)
        return explain(why, -EINVAL, "there would be nothing to push with --history 0");
    if (!settings->store[0] && settings->history_ns > HISTORY_MAX_HOURS * HOUR_NS)
        return explain(why, -ERANGE, "--history (PPROFD_HISTORY) is at most %dh without --store",
                       HISTORY_MAX_HOURS);
    return 0;
}

int64_t settings_memory_history_ns(const struct settings *settings)
{
    const int64_t beside_store_ns = MEMORY_BESIDE_STORE_MINUTES * 60 * SECOND_NS;
    return settings->store[0] ? MINIMUM(settings->history_ns, beside_store_ns)
                              : settings->history_ns;
}

/* A pipe is refused, because reading one could block the host, and works only once. */
static int read_token_file(const char *path, char text[TOKEN_FILE_MAX], struct reason *why)
{
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? -1 : pread(fd, text, TOKEN_FILE_MAX, 0);
    if (size < 0 && errno == ESPIPE)
        return explain(why, -EINVAL, "the token file %s is a pipe or terminal, not a file", path);
    if (size < 0)
        return explain_errno(why, -errno, "cannot read the token file %s", path);
    if (size == TOKEN_FILE_MAX)
        return explain(why, -ERANGE, "the token in %s is over %d bytes", path, TOKEN_MAX - 1);
    if (memchr(text, '\0', (size_t)size))
        return explain(why, -EINVAL, "the token file %s is not ASCII or UTF-8 text", path);
    text[size] = '\0';
    return 0;
}

int settings_read_token(const struct settings *settings, char token[TOKEN_MAX], struct reason *why)
{
    const char *path = settings->token_file;
    char text[TOKEN_FILE_MAX] = "";
    if (path[0] != '\0') {
        const int error = read_token_file(path, text, why);
        if (error)
            return error;
        const char *after_byte_order_mark = parse_after_prefix(text, "\xef\xbb\xbf");
        if (parse_text(after_byte_order_mark ? after_byte_order_mark : text, text, TOKEN_MAX) < 0)
            return explain(why, -ERANGE, "the token in %s is over %d bytes", path, TOKEN_MAX - 1);
        if (text[0] == '\0')
            return explain(why, -EINVAL, "the token file %s is empty", path);
        if (strpbrk(text, "\r\n"))
            return explain(why, -EINVAL, "the token file %s has more than one line", path);
    }
    memset(token, 0, TOKEN_MAX);
    strcpy(token, text);
    return 0;
}

int settings_bind(struct settings *settings, struct reason *why)
{
    if (!settings->use_daemon)
        return listen_bind(&settings->listen, why);
    if (settings->name[0] == '\0')
        snprintf(settings->name, sizeof settings->name, "%s", program_invocation_short_name);
    return runtime_dir_bind(settings->runtime_dir, settings->name, &settings->listen, why);
}

int settings_listen(struct settings *settings, struct reason *why)
{
    return listen_begin(settings_bind(settings, why), &settings->listen, why);
}
