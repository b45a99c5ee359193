/* Passes requests on to services, and their answers back. */
#pragma once

#include "daemon/serve/archive.h"
#include "daemon/serve/relay.h"
#include "daemon/serve/subscriptions.h"
#include "web/http.h"

struct proxy {
    struct catalog *catalog;
    struct relay *relay;                 /* made with proxy_on_answer */
    struct archive *archive;             /* used only if the catalog has a store */
    struct subscriptions *subscriptions; /* null unless services are being stored */
    struct namer *namer; /* with --debuginfod, for the profiles of running services; or null */
    const struct web_figures *figures; /* the daemon's own, or null */
    bool has_token;
};

/* Answers the request, now or later, from the service that its target= names, or from the store. */
void proxy_forward(struct proxy *proxy, struct http_request *request);
/* Whether the request's target= names a service. */
bool proxy_knows_target(struct proxy *proxy, const struct http_request *request);
relay_callback proxy_on_answer;
/* The HOST:PORT by which the client reached us. `room` may be used to hold it. */
const char *proxy_public_address(const struct http_request *request, char room[LISTEN_TEXT_MAX]);
