/* The two JSON routes from which the pages are drawn: status and timeline. */
#include "web/metrics.h"

#include <errno.h>
#include <jansson.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>

/* Enough for Unix seconds to the microsecond, and few enough that 0.1 reads as 0.1. */
enum { REAL_DIGITS = 16 };

static int append_json(const char *bytes, size_t size, void *context)
{
    struct output *const output = context;
    output_bytes(output, bytes, size);
    return output->error < 0 ? -1 : 0;
}

/* Takes over `document`, which is null if memory ran out. */
static void answer_json(struct http_request *request, json_t *document)
{
    struct output output = {0};
    const size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(REAL_DIGITS);
    if (!document || json_dump_callback(document, append_json, &output, flags) < 0)
        output.error = -ENOMEM;
    json_decref(document);
    output_string(&output, "\n");
    answer_output(request, "application/json", NULL, &output);
}

static json_t *text_json(const char *text, size_t size)
{
    CLEANUP(output_free) struct output scratch = {0};
    return json_string(output_as_utf8(&scratch, text, size));
}

static json_t *seconds_json(int64_t ns)
{
    return ns % SECOND_NS == 0 ? json_integer(ns / SECOND_NS) : json_real((double)ns / SECOND_NS);
}

static json_t *command_line_json(const struct web_config *config)
{
    json_t *const arguments = json_array();
    for (size_t at = 0; at < config->command_line_size;) {
        const size_t size = strnlen(config->command_line + at, config->command_line_size - at);
        json_array_append_new(arguments, text_json(config->command_line + at, size));
        at += size + 1;
    }
    return arguments;
}

static json_t *profiles_json(const struct web *web)
{
    json_t *const profiles = json_array();
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        const struct profile_type *const type = &profile_types[i];
        if (web_serves(web, type))
            json_array_append_new(profiles,
                                  json_pack("{ss ss sb sb ss? sb}", "route", type->name,
                                            "description", type->description, "windowed",
                                            type->windowed, "cumulative", type->cumulative, "flag",
                                            type->flag, "on", web_is_on(web, type)));
    }
    return profiles;
}

static void add_counter(void *counters, const struct counter_description *description,
                        uint64_t value)
{
    char key[160];
    if (description->labels)
        (void)snprintf(key, sizeof key, "%s{%s}", description->name, description->labels);
    json_object_set_new(counters, description->labels ? key : description->name,
                        description->nanoseconds ? seconds_json((int64_t)value)
                                                 : json_integer((json_int_t)value));
}

void route_status(struct web *web, struct http_request *request)
{
    const struct settings *const settings = web->config.settings;
    json_t *const counters = json_object();
    metrics_visit(web, add_counter, counters);
    json_t *const status = json_object();
    json_object_set_new(status, "name", text_json(settings->name, strlen(settings->name)));
    json_object_set_new(status, "pid", json_integer(web->config.pid ? web->config.pid : getpid()));
    json_object_set_new(status, "command_line", command_line_json(&web->config));
    json_object_set_new(status, "version", json_string(PACKAGE_VERSION));
    json_object_set_new(status, "hz", json_integer(settings->hz));
    json_object_set_new(status, "history_seconds", seconds_json(settings->history_ns));
    json_object_set_new(status, "profiles", profiles_json(web));
    json_object_set_new(status, "counters", counters);
    answer_json(request, status);
}

void route_timeline(struct web *web, struct http_request *request)
{
    const struct profile_service *const service = web->config.service;
    struct timeline timeline = {0};
    const struct web_store *const store = web->config.store;
    const struct timeline_query query = {0};
    const int error = store ? store->read_timeline(store->context, &query, &timeline)
                            : service->read_timeline(service->context, &query, &timeline);
    if (error < 0) {
        http_fail(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot read the history: %s",
                  strerror(-error));
    } else {
        json_t *const seconds = json_array();
        for (size_t i = 0; i < BUFFER_COUNT(&timeline.points, struct timeline_point); i++)
            json_array_append_new(
                seconds, json_integer(((struct timeline_point *)timeline.points.data)[i].cpu_ns));
        answer_json(request, json_pack("{so so}", "start", seconds_json(timeline.start_unix_ns),
                                       "cpu_ns", seconds));
    }
    timeline_free(&timeline);
}
