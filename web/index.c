/* The index as plain text, for clients that are not browsers. */
#include "web/escape.h"
#include "web/web.h"

#include <string.h>

struct example {
    enum profile_kind kind;
    bool needs_history;
    bool for_curl;
    const char *route;
};

static const struct example examples[] = {
    {PROFILE_CPU, .route = "profile?seconds=10"},
    {PROFILE_CPU, .needs_history = true, .route = "profile?from=-5m"},
    {PROFILE_WALL, .route = "wall?seconds=10"},
    {PROFILE_WALL, .needs_history = true, .route = "wall?from=-5m"},
    {PROFILE_HEAP, .route = "heap"},
    {PROFILE_MUTEX, .route = "mutex"},
    {PROFILE_CPU, .for_curl = true, .route = "profile?seconds=10&format=folded"},
    {PROFILE_THREADS, .for_curl = true, .route = "threads?debug=2"},
};

static void write_routes(const struct web *web, struct output *output)
{
    output_string(output, "Routes, under " ROUTE_PREFIX ":\n");
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        const struct profile_type *const type = &web_types(web)[i];
        if (!web_serves(web, type))
            continue;
        output_format(output, "  %-14s%s", type->name, type->description);
        if (!web_is_on(web, type) && type->flag)
            output_format(output, " (off: start with %s)", type->flag);
        output_string(output, "\n");
    }
    output_string(output, "  ui            The flame-graph page, for a browser\n"
                          "  cmdline       The program's arguments\n"
                          "  symbol        Names for addresses\n"
                          "  /metrics      The profiler's own figures, for Prometheus\n");
}

/* The header ends up in a shell, so only a plain one is repeated. */
static const char *host_to_show(const struct http_request *request)
{
    const char *const host = http_header(request, "Host");
    return is_plain_address(host) ? host : "localhost";
}

static void write_url(const struct web *web, const struct http_request *request, const char *route,
                      struct output *output)
{
    output_format(output, "'http://%s%s" ROUTE_PREFIX "%s",
                  *web->config.token ? "pprofd:TOKEN@" : "", host_to_show(request), route);
    const char *const target = http_parameter(request, "target");
    if (target) {
        output_string(output, strchr(route, '?') ? "&target=" : "?target=");
        escape_url(output, target, "/");
    }
    output_string(output, "'\n");
}

static void write_command(const struct web *web, const struct http_request *request,
                          const struct example *example, struct output *output)
{
    /* A request that names a target came through a proxy, and the next one will too. */
    const bool proxied = http_parameter(request, "target");
    const char *const socket = proxied ? NULL : listen_address_path(&web->config.settings->listen);
    output_string(output, example->for_curl || socket ? "  curl " : "  go tool pprof -top ");
    if (socket) {
        output_string(output, example->for_curl ? "" : "-o profile.pb.gz ");
        output_string(output, "--unix-socket ");
        escape_shell(output, socket);
        output_string(output, " ");
    }
    write_url(web, request, example->route, output);
}

void route_text_index(struct web *web, struct http_request *request)
{
    struct output output = {0};
    output_format(&output, "pprofd " PACKAGE_VERSION " is %s ",
                  web->config.service->types ? "serving the file" : "profiling");
    output_name(&output, web->config.settings->name, TEXT_LINE);
    output_string(&output, "\n\n");
    write_routes(web, &output);
    output_string(&output, "\nCommands to copy:\n");
    const struct profile_type *const own = web->config.service->types;
    if (own)
        write_command(web, request, &(struct example){.route = own->name}, &output);
    for (size_t i = 0; !own && i < COUNT_OF(examples); i++) {
        const struct profile_type *const type = profile_type_of_kind(examples[i].kind);
        if (web_serves(web, type) && web_is_on(web, type) &&
            (!examples[i].needs_history || web->config.settings->history_ns > 0))
            write_command(web, request, &examples[i], &output);
    }
    answer_output(request, HTTP_PLAIN_TEXT, (const struct http_field[]){{"Vary", "Accept"}, {0}},
                  &output);
}
