/* Names ahead of time, and trimming. */
#include "web/namer.h"

#include <errno.h>
#include <malloc.h>

#define SLICE_NS (20 * MILLISECOND_NS)
/* Long enough for a scraper's next request to arrive and keep the open files in use. */
#define TRIM_DELAY_NS SECOND_NS
/* Requests that come back to back leave no idle moment, so after this long one is made. */
#define UNTRIMMED_NS_MAX (60 * SECOND_NS)

static void stop_looking_ahead(struct namer *namer)
{
    loop_timer_cancel(&namer->slice_timer);
    names_free(&namer->names);
    snapshot_free(&namer->peeked);
}

static void resolve_slice(void *context)
{
    struct namer *const namer = context;
    if (names_resolve(&namer->names, namer->symbolizer, INT64_MAX, monotonic_ns() + SLICE_NS))
        stop_looking_ahead(namer);
    else
        loop_timer_set(namer->loop, &namer->slice_timer, monotonic_ns() + MILLISECOND_NS);
}

static void trim(void *context)
{
    struct namer *const namer = context;
    const int64_t now_ns = monotonic_ns();
    if (namer->users > 0 && now_ns - namer->untrimmed_since_ns < UNTRIMMED_NS_MAX)
        return;
    stop_looking_ahead(namer);
    symbolizer_trim(namer->symbolizer);
    malloc_trim(0);
    namer->untrimmed_since_ns = namer->users > 0 ? now_ns : 0;
}

int namer_open(struct namer *namer, struct loop *loop, const struct profile_service *service)
{
    struct symbolizer *const symbolizer = symbolizer_new(service->open_module, service->context);
    if (!symbolizer)
        return -ENOMEM;
    *namer = (struct namer){.loop = loop,
                            .service = service,
                            .symbolizer = symbolizer,
                            .slice_timer = {.fire = resolve_slice, .context = namer},
                            .trim_timer = {.fire = trim, .context = namer}};
    return 0;
}

void namer_close(struct namer *namer)
{
    stop_looking_ahead(namer);
    loop_timer_cancel(&namer->trim_timer);
    symbolizer_free(namer->symbolizer);
}

void namer_hold(struct namer *namer)
{
    namer->users++;
    if (namer->untrimmed_since_ns == 0)
        namer->untrimmed_since_ns = monotonic_ns();
}

void namer_release(struct namer *namer)
{
    const int64_t now_ns = monotonic_ns();
    if (--namer->users == 0)
        stop_looking_ahead(namer);
    const bool overdue = now_ns - namer->untrimmed_since_ns >= UNTRIMMED_NS_MAX;
    loop_timer_set(namer->loop, &namer->trim_timer, overdue ? now_ns : now_ns + TRIM_DELAY_NS);
}

bool namer_look_ahead(struct namer *namer, struct profile_request *request)
{
    if (namer->slice_timer.armed)
        return false;
    const struct profile_service *const service = namer->service;
    if (service->peek(service->context, request, &namer->peeked) < 0 ||
        names_collect(&namer->names, &namer->peeked) < 0) {
        stop_looking_ahead(namer);
        return true;
    }
    const int64_t start_ns = monotonic_ns();
    resolve_slice(namer);
    return monotonic_ns() - start_ns < SLICE_NS;
}
