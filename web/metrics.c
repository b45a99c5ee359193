/* Joins the service's counters with the server's own, and writes them for Prometheus. */
#include "web/metrics.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define DROPPED "pprofd_http_connections_dropped_total"

static void visit_answers(const struct http_figures *figures, metric_visitor *visit, void *context)
{
    for (unsigned status = MHD_HTTP_OK; status < HTTP_STATUS_LIMIT; status++) {
        char labels[sizeof "code=\"000\""];
        if (figures->answers[status] == 0 && status != MHD_HTTP_OK)
            continue;
        (void)snprintf(labels, sizeof labels, "code=\"%u\"", status);
        const struct counter_description description = {
            "pprofd_http_requests_total", labels, .help = "HTTP requests answered, by status."};
        visit(context, &description, figures->answers[status]);
    }
}

static void visit_figures(const struct web_figures *figures, metric_visitor *visit, void *context)
{
    for (size_t i = 0; figures && i < figures->count; i++)
        visit(context, &figures->descriptions[i], figures->values[i]);
}

void metrics_visit(const struct web *web, metric_visitor *visit, void *context)
{
    struct counters counters = {0};
    web->config.service->read_counters(web->config.service->context, &counters);
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        visit(context, &counter_descriptions[i], counters.values[i]);

    const struct http_figures *const figures = http_server_figures(web->server);
    visit_answers(figures, visit, context);
    const struct {
        struct counter_description description;
        uint64_t value;
    } rows[] = {
        {{"pprofd_http_connections", .help = "Connections open.", .gauge = true},
         figures->connections},
        {{"pprofd_http_open_requests", .help = "Requests waiting for a profile.", .gauge = true},
         figures->waiting},
        {{DROPPED, "limit=\"idle\"", .help = "Connections closed to keep within a limit."},
         figures->dropped[HTTP_DROP_IDLE]},
        {{DROPPED, .labels = "limit=\"connections\""}, figures->dropped[HTTP_DROP_CONNECTIONS]},
        {{DROPPED, .labels = "limit=\"memory\""}, figures->dropped[HTTP_DROP_MEMORY]},
        {{"pprofd_profiles_folded_total", .help = "Profiles whose lightest stacks were folded."},
         web->profiles_fitted},
        {{"pprofd_profiles_hurried_total",
          .help = "Profiles sent before all their debug information was read."},
         web->profiles_hurried},
        {{"pprofd_symbolizer_bytes", .help = "Memory held for finding names.", .gauge = true},
         symbolizer_bytes()},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        visit(context, &rows[i].description, rows[i].value);
    visit_figures(web->config.figures, visit, context);
}

struct exposition {
    struct output output;
    const char *last_name;
};

static void write_metric(void *context, const struct counter_description *description,
                         uint64_t value)
{
    struct exposition *const exposition = context;
    struct output *const output = &exposition->output;
    const char *const name = description->name;
    if (strcmp(name, exposition->last_name) != 0)
        output_format(output, "# HELP %s %s\n# TYPE %s %s\n", name, description->help, name,
                      description->gauge ? "gauge" : "counter");
    exposition->last_name = name;
    output_string(output, name);
    if (description->labels)
        output_format(output, "{%s}", description->labels);
    output_string(output, " ");
    if (description->nanoseconds)
        output_seconds(output, value, 9);
    else
        output_format(output, "%" PRIu64, value);
    output_string(output, "\n");
}

void route_metrics(struct web *web, struct http_request *request)
{
    struct exposition exposition = {.last_name = ""};
    metrics_visit(web, write_metric, &exposition);
    answer_output(request, CONTENT_TYPE, NULL, &exposition.output);
}

void metrics_answer_figures(const struct web_figures *figures, struct http_request *request)
{
    struct exposition exposition = {.last_name = ""};
    visit_figures(figures, write_metric, &exposition);
    answer_output(request, CONTENT_TYPE, NULL, &exposition.output);
}
