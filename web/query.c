/* Turns parameters into what to ask of the service and how to show the result. */
#include "web/query.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/parse.h"
#include "collector/store/past_window.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { INSTANT_TEXT_MAX = 64, ID_TEXT_MAX = 128, PAST_SECONDS_MAX = 366 * 24 * 3600 };

struct reader {
    struct parameters parameters;
    const struct profile_type *type;
    int64_t now_unix_ns;
    struct query query;
    struct reason *why;
};

/* A blank value, as an empty form field gives, counts as absent. */
static const char *find(const struct reader *reader, const char *name)
{
    const char *const value = reader->parameters.find(reader->parameters.context, name);
    return value && value[strspn(value, " \t\r\n")] != '\0' ? value : NULL;
}

static int refuse(const struct reader *reader, const char *name, const char *expected)
{
    return explain(reader->why, -EINVAL, "cannot read %s=%.80s: expected %s", name,
                   find(reader, name), expected);
}

static int read_integer(const struct reader *reader, const char *name, int64_t minimum,
                        int64_t maximum, int *value)
{
    const char *const text = find(reader, name);
    int64_t number = 0;
    if (text && parse_integer(text, minimum, maximum, &number) < 0) {
        struct reason expected;
        explain(&expected, 0, "a whole number from %" PRId64 " to the limit of %" PRId64, minimum,
                maximum);
        return refuse(reader, name, expected.text);
    }
    *value = (int)number;
    return 0;
}

static int read_boolean(const struct reader *reader, const char *name, bool *value)
{
    const char *const text = find(reader, name);
    return text && parse_boolean(text, value) < 0 ? refuse(reader, name, "1 or 0") : 0;
}

static int read_duration(const struct reader *reader, const char *name, int seconds_max,
                         int64_t *duration_ns)
{
    const char *const text = find(reader, name);
    const int error = text ? parse_duration(text, duration_ns) : 0;
    if (error == -EINVAL)
        return refuse(reader, name, "a duration, such as 30, 0.5, 30s or 2m");
    if (error < 0 || *duration_ns > seconds_max * SECOND_NS)
        return explain(reader->why, -EINVAL, "%s=%.80s is over the limit of %d seconds", name, text,
                       seconds_max);
    return 0;
}

/* A "+" in a URL arrives as a space, so "12:00:00+02:00" as people paste it needs it back. */
static void restore_plus(char *text)
{
    const size_t size = strlen(text);
    const size_t offset_size = strlen("+02:00");
    if (size > offset_size && text[size - offset_size] == ' ' && text[size - 3] == ':')
        text[size - offset_size] = '+';
}

static int read_instant(const struct reader *reader, const char *name, int64_t *unix_ns)
{
    const char *const given = find(reader, name);
    if (!given)
        return 0;
    char text[INSTANT_TEXT_MAX];
    if (parse_text(given, text, sizeof text) == 0) {
        restore_plus(text);
        if (parse_instant(text, reader->now_unix_ns, unix_ns) == 0 && *unix_ns >= 0)
            return 0;
    }
    return refuse(reader, name, "an instant, such as -90s, -5m, now, Unix seconds or RFC 3339");
}

/* Any two of from, to and seconds give a past window; `from` alone runs until now. For the heap,
 * `to` alone is a moment. */
static int read_past_window(struct reader *reader, int64_t duration_ns)
{
    struct past_window window = {
        .has_from = find(reader, "from"), .has_to = find(reader, "to"), .duration_ns = duration_ns};
    if (reader->type->kind == PROFILE_THREADS)
        return explain(
            reader->why, -EINVAL,
            "no history is kept of %s: from and to work on wall, which shows where they were",
            reader->type->name);
    if (read_instant(reader, "from", &window.from_unix_ns) < 0 ||
        read_instant(reader, "to", &window.to_unix_ns) < 0)
        return -EINVAL;
    if (window.has_from && window.has_to && duration_ns > 0)
        return explain(reader->why, -EINVAL, "give two of from, to and seconds, not all three");
    const bool is_moment = !window.has_from && duration_ns == 0;
    if (is_moment && reader->type != profile_type_named("heap"))
        return explain(reader->why, -EINVAL, "to needs from, or seconds");
    if (find(reader, "hz"))
        return explain(reader->why, -EINVAL, "hz cannot go with from or to: the past is sampled");
    const enum past_window_result result =
        past_window_resolve(&window, reader->now_unix_ns, &reader->query.profile);
    if (result == PAST_WINDOW_NOT_BEGUN)
        return explain(reader->why, -EINVAL, "from must be in the past, such as from=-5m");
    if (result == PAST_WINDOW_EMPTY)
        return explain(reader->why, -EINVAL, "from must be earlier than to");
    return 0;
}

static bool parse_id(const char *text, uint8_t *id, size_t size)
{
    static const uint8_t none[TRACE_ID_BYTES];
    return id_parse(text, strlen(text), id, size) && memcmp(id, none, size) != 0;
}

/* Jaeger and Zipkin may show only the lower half of an id. */
static bool parse_trace_id(char *text, uint8_t id[TRACE_ID_BYTES])
{
    enum { DIGITS = 2 * TRACE_ID_BYTES, VERSION_LENGTH = 3 };
    const bool is_traceparent = strlen(text) > VERSION_LENGTH + DIGITS &&
                                text[VERSION_LENGTH - 1] == '-' &&
                                text[VERSION_LENGTH + DIGITS] == '-';
    if (is_traceparent)
        text[VERSION_LENGTH + DIGITS] = '\0';
    return parse_id(is_traceparent ? text + VERSION_LENGTH : text, id, TRACE_ID_BYTES) ||
           parse_id(text, id + TRACE_ID_BYTES / 2, TRACE_ID_BYTES / 2);
}

/* An unknown parameter would be ignored, and the whole profile pass for one trace's. */
static const char *spelling(const struct reader *reader, const char *name, const char *short_name)
{
    return find(reader, name) ? name : find(reader, short_name) ? short_name : NULL;
}

bool query_names_trace(struct parameters parameters)
{
    const struct reader reader = {.parameters = parameters};
    return spelling(&reader, TRACE_ID_LABEL, "trace") || spelling(&reader, SPAN_ID_LABEL, "span");
}

static int read_trace(struct reader *reader)
{
    const char *const trace = spelling(reader, TRACE_ID_LABEL, "trace");
    const char *const span = spelling(reader, SPAN_ID_LABEL, "span");
    struct trace_span filter = {0};
    char text[ID_TEXT_MAX];
    if (trace && (parse_text(find(reader, trace), text, sizeof text) < 0 ||
                  !parse_trace_id(text, filter.trace_id)))
        return refuse(reader, trace, "32 or 16 hexadecimal digits, not all 0, or a traceparent");
    if (span && (parse_text(find(reader, span), text, sizeof text) < 0 ||
                 !parse_id(text, filter.span_id, SPAN_ID_BYTES)))
        return refuse(reader, span, "16 hexadecimal digits, not all 0");
    if ((trace || span) && reader->type->cumulative)
        return explain(reader->why, -EINVAL,
                       "%s has no spans: %s works on profile, wall and threads", reader->type->name,
                       trace ? trace : span);
    reader->query.profile.trace = reader->query.options.trace = filter;
    return 0;
}

static int read_window(struct reader *reader)
{
    int64_t duration_ns = 0;
    const bool is_past = find(reader, "from") || find(reader, "to");
    if (read_duration(reader, "seconds", is_past ? PAST_SECONDS_MAX : QUERY_SECONDS_MAX,
                      &duration_ns) < 0)
        return -EINVAL;
    if (is_past)
        return read_past_window(reader, duration_ns);
    /* Whoever has a trace's id has it from the past. */
    if (reader->type->windowed && duration_ns == 0 &&
        span_filter_is_on(&reader->query.profile.trace)) {
        past_window_resolve(&(struct past_window){.has_from = true}, reader->now_unix_ns,
                            &reader->query.profile);
        return 0;
    }
    if (reader->type->windowed) {
        reader->query.profile.duration_ns =
            duration_ns > 0 ? duration_ns : QUERY_SECONDS_DEFAULT * SECOND_NS;
        return read_integer(reader, "hz", 1, HZ_MAX, &reader->query.profile.hz);
    }
    /* Scrapers can leak `seconds` onto every route, and a snapshot of threads has no use for it. */
    if (!reader->type->cumulative)
        return 0;
    if (duration_ns == 0 && find(reader, "seconds"))
        return refuse(reader, "seconds", "a duration above 0, for a delta");
    reader->query.delta_ns = duration_ns;
    return 0;
}

static int read_sample_index(struct reader *reader)
{
    const struct profile_type *const type = reader->type;
    const char *const text = find(reader, "sample_index");
    /* Tools that read folded stacks expect counts of samples. */
    int64_t index = strcmp(type->values[0].type, "samples") == 0 ? 0 : type->default_value;
    bool known = !text || parse_integer(text, 0, type->value_count - 1, &index) == 0;
    struct reason names = {"one of"};
    for (int i = 0; i < type->value_count && !known; i++) {
        const struct reason so_far = names;
        explain(&names, 0, "%s %s", so_far.text, type->values[i].type);
        known = parse_is_word(text, type->values[i].type);
        index = i;
    }
    reader->query.options.value_index = (int)index;
    return known ? 0 : refuse(reader, "sample_index", names.text);
}

static int read_format(struct reader *reader)
{
    const char *const format = find(reader, "format");
    const bool folded = format && parse_is_word(format, "folded");
    if (format && parse_is_word(format, "otlp"))
        reader->query.options.format = FORMAT_OTLP;
    else if (format && !folded && !parse_is_word(format, "pprof"))
        return refuse(reader, "format", "otlp, pprof or folded");
    int debug = 0;
    if (read_integer(reader, "debug", 0, 2, &debug) < 0)
        return -EINVAL;
    if (debug > 0 && format)
        return explain(reader->why, -EINVAL, "give debug or format, not both");
    /* As in Go, a window has no text form of its own, and a delta refuses one. */
    if (debug > 0 && reader->query.delta_ns > 0)
        return explain(reader->why, -EINVAL,
                       "debug cannot go with seconds: format=folded gives a delta as text");
    if (debug > 0 && !reader->type->windowed) {
        const bool dump =
            debug == 2 && reader->type->kind == PROFILE_THREADS && !reader->type->is_from_file;
        reader->query.options.format = dump ? FORMAT_THREAD_DUMP : FORMAT_GROUPED;
    }
    if (folded)
        reader->query.options.format = FORMAT_FOLDED;
    return folded ? read_sample_index(reader) : 0;
}

int query_parse_timeline(struct parameters parameters, int64_t now_unix_ns,
                         struct timeline_query *query, struct reason *why)
{
    const struct reader reader = {parameters, .now_unix_ns = now_unix_ns, .why = why};
    struct timeline_query read = {0};
    if (read_instant(&reader, "from", &read.from_unix_ns) < 0 ||
        read_instant(&reader, "to", &read.to_unix_ns) < 0 ||
        read_duration(&reader, "step", PAST_SECONDS_MAX, &read.step_ns) < 0)
        return -EINVAL;
    if (find(&reader, "step") && (read.step_ns == 0 || read.step_ns % SECOND_NS != 0))
        return refuse(&reader, "step", "whole seconds, such as 1, 30s or 5m");
    if (find(&reader, "to") && read.from_unix_ns >= read.to_unix_ns)
        return explain(why, -EINVAL, "from must be earlier than to");
    *query = read;
    return 0;
}

int query_parse(const struct profile_type *type, struct parameters parameters, int64_t now_unix_ns,
                struct query *query, struct reason *why)
{
    struct reader reader = {
        parameters, type, now_unix_ns, {.profile.kind = type->kind, .options.type = type}, why};
    bool stacks = true;
    if (read_trace(&reader) < 0 || read_window(&reader) < 0 || read_format(&reader) < 0 ||
        read_boolean(&reader, "stacks", &stacks) < 0 ||
        read_integer(&reader, "pid", 1, INT32_MAX, &reader.query.profile.pid) < 0 ||
        read_boolean(&reader, "signal", &reader.query.profile.signal) < 0 ||
        read_boolean(&reader, "kernel", &reader.query.profile.kernel) < 0 ||
        read_boolean(&reader, "full", &reader.query.options.full) < 0)
        return -EINVAL;
    reader.query.options.omits_stacks = !stacks;
    reader.query.profile.kernel &= type->kind == PROFILE_CPU;
    *query = reader.query;
    return 0;
}
