/* The web module's state, and the routes that its files provide. */
#pragma once

#include "collector/store/service.h"
#include "proto/render.h"
#include "web/http.h"
#include "web/namer.h"

#define ROUTE_PREFIX "/debug/pprof/"

enum { CONNECTIONS_MAX = 2 * OPEN_REQUESTS_MAX };

struct address_names;

/* For the symbol route of a store or a file, which has names but no module that can be opened. */
struct held_names {
    void *context;
    int (*offer)(void *context, struct address_names *names, struct reason *why);
    bool are_file_addresses; /* as in struct address_names */
};

struct web {
    struct web_config config;
    struct held_names held_names; /* zeroed for a live service */
    struct loop loop;
    struct http_server *server;
    struct namer namer;
    TAILQ_HEAD(, job) jobs; /* open profile requests, oldest first */
    LIST_HEAD(, stream) streams;
    struct loop_watch ready_watch;
    struct loop_timer collect_timer;
    struct fit_plan plans[PROFILE_KIND_COUNT];
    uint64_t profiles_fitted;
    uint64_t profiles_hurried;
};

extern EXPORT const struct web_module pprofd_web_module;

/* There are PROFILE_TYPE_COUNT. Look at none that fails web_serves. */
static inline const struct profile_type *web_types(const struct web *web)
{
    return web->config.service->types ? web->config.service->types : profile_types;
}

static inline bool web_serves(const struct web *web, const struct profile_type *type)
{
    return type->name && web->config.service->kinds & 1U << type->kind;
}

static inline bool web_is_on(const struct web *web, const struct profile_type *type)
{
    return !(web->config.service->kinds_off & 1U << type->kind);
}

/* routes.c. The server's handler, whose context is a struct web. */
void routes_handle(void *context, struct http_request *request);
/* Sends an output with status 200, or else its error, and frees it. */
void answer_output(struct http_request *request, const char *content_type,
                   const struct http_field *fields, struct output *output);

/* profiles.c */
int profiles_open(struct web *web);
void route_profile(struct web *web, struct http_request *request, const struct profile_type *type);
/* Answers every request that can be taken now. */
void profiles_drain(struct web *web, int64_t deadline_ns);

/* stream.c */
void route_stream(struct web *web, struct http_request *request);
/* Sends the last news. */
void streams_drain(struct web *web, int64_t deadline_ns);

/* symbol.c, metrics.c, status.c and index.c */
void route_symbol(struct web *web, struct http_request *request);
void route_metrics(struct web *web, struct http_request *request);
void route_status(struct web *web, struct http_request *request);
void route_timeline(struct web *web, struct http_request *request);
void route_text_index(struct web *web, struct http_request *request);
