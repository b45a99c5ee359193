/* The two JSON routes from which the pages are drawn: status and timeline. */
#include "web/metrics.h"
#include "web/query.h"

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
        const struct profile_type *const type = &web_types(web)[i];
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
    json_object_set_new(status, "past", json_boolean(web->config.service->is_past));
    json_object_set_new(status, "profiles", profiles_json(web));
    json_object_set_new(status, "counters", counters);
    answer_json(request, status);
}

/* To the millisecond, which REAL_DIGITS holds exactly. */
static json_t *instant_json(int64_t unix_ns)
{
    return seconds_json(unix_ns - unix_ns % MILLISECOND_NS);
}

static json_t *run_json(const struct run *run)
{
    static const char *const endings[RUN_ENDING_COUNT] = {[RUN_GOING_ON] = "running",
                                                          [RUN_ENDED] = "ended",
                                                          [RUN_EXITED] = "exited",
                                                          [RUN_SIGNALLED] = "signalled",
                                                          [RUN_OUT_OF_MEMORY] = "oom-killed",
                                                          [RUN_LEFT] = "left"};
    json_t *const object =
        json_pack("{si so so so so ss}", "pid", run->pid, "command",
                  text_json(run->command, strnlen(run->command, sizeof run->command)), "build_id",
                  text_json(run->build_id, strnlen(run->build_id, sizeof run->build_id)), "start",
                  instant_json(run->start_unix_ns), "end", instant_json(run->end_unix_ns), "ending",
                  endings[run->ending < RUN_ENDING_COUNT ? run->ending : RUN_ENDED]);
    if (run->ending == RUN_EXITED || run->ending == RUN_SIGNALLED)
        json_object_set_new(object, run->ending == RUN_EXITED ? "status" : "signal",
                            json_integer(run->code));
    return object;
}

static json_t *present_run_json(const struct web_config *config, struct run run)
{
    run.pid = config->pid ? config->pid : getpid();
    const size_t size = MINIMUM(config->command_line_size, sizeof run.command);
    for (size_t i = 0; i + 1 < size; i++)
        run.command[i] = (char)(config->command_line[i] ? config->command_line[i] : ' ');
    return run_json(&run);
}

static json_t *runs_json(const struct web_config *config, const struct timeline *timeline)
{
    json_t *const list = json_array();
    const struct run *const runs = timeline->runs.data;
    for (size_t i = 0; i < BUFFER_COUNT(&timeline->runs, struct run); i++)
        json_array_append_new(list, runs[i].pid == 0 && runs[i].ending == RUN_GOING_ON
                                        ? present_run_json(config, runs[i])
                                        : run_json(&runs[i]));
    return list;
}

static json_t *timeline_json(const struct web_config *config, const struct timeline *timeline)
{
    json_t *const cpu = json_array(), *const waiting = json_array(), *const memory = json_array();
    const struct timeline_point *const points = timeline->points.data;
    for (size_t i = 0; i < BUFFER_COUNT(&timeline->points, struct timeline_point); i++) {
        json_array_append_new(cpu, json_integer(points[i].cpu_ns));
        json_array_append_new(
            waiting, points[i].waiting_ns < 0 ? json_null() : json_integer(points[i].waiting_ns));
        json_array_append_new(memory, json_integer(points[i].memory_bytes));
    }
    return json_pack("{so so so so so so so}", "start", seconds_json(timeline->start_unix_ns),
                     "step", seconds_json(timeline->step_ns), "oldest",
                     seconds_json(timeline->oldest_unix_ns), "cpu_ns", cpu, "waiting_ns", waiting,
                     "memory_bytes", memory, "runs", runs_json(config, timeline));
}

static const char *find_parameter(const void *request, const char *name)
{
    return http_parameter(request, name);
}

void route_timeline(struct web *web, struct http_request *request)
{
    const struct profile_service *const service = web->config.service;
    const struct web_store *const store = web->config.store;
    struct timeline_query query;
    struct reason why;
    if (query_parse_timeline((struct parameters){find_parameter, request}, clock_ns(CLOCK_REALTIME),
                             &query, &why) < 0) {
        http_fail(request, MHD_HTTP_BAD_REQUEST, "%s", why.text);
        return;
    }
    CLEANUP(timeline_free) struct timeline timeline = {0};
    const int error = store ? store->read_timeline(store->context, &query, &timeline)
                            : service->read_timeline(service->context, &query, &timeline);
    if (error < 0)
        http_fail(request, MHD_HTTP_INTERNAL_SERVER_ERROR, "cannot read the history: %s",
                  strerror(-error));
    else
        answer_json(request, timeline_json(&web->config, &timeline));
}
