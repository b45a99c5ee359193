/* Names ahead of time, saved names, and trimming. */
#include "web/namer.h"

#include <errno.h>
#include <malloc.h>

#define SLICE_NS (20 * MILLISECOND_NS)
/* One address can take longer than a slice. If it takes this long, looking ahead is given up. */
#define LOOK_UP_NS_MAX (4 * SECOND_NS)
/* Long enough for a scraper's next request to arrive and keep the open files in use. */
#define TRIM_DELAY_NS SECOND_NS
/* Requests that come back to back leave no idle moment, so after this long one is made. */
#define UNTRIMMED_NS_MAX (60 * SECOND_NS)
/* Nobody has asked for the names that are saved, so after a burst they get only a share of the
 * time. But no file waits longer than the pause, and no module takes longer than its limit. */
enum { SAVING_TIME_DIVISOR = 100 };
#define SAVING_BURST_NS SECOND_NS
#define SAVING_PAUSE_NS_MAX (10 * SECOND_NS)
#define MODULE_SAVING_NS (5 * SECOND_NS)

static void stop_looking_ahead(struct namer *namer)
{
    loop_timer_cancel(&namer->slice_timer);
    symbolizer_close_files(namer->symbolizer);
    names_free(&namer->names);
    snapshot_free(&namer->peeked);
}

static void resolve_slice(void *context)
{
    struct namer *const namer = context;
    const int64_t now_ns = monotonic_ns();
    const bool done =
        names_resolve(&namer->names, namer->symbolizer, now_ns + LOOK_UP_NS_MAX, now_ns + SLICE_NS);
    namer->too_slow = namer->names.shortfalls[SHORTFALL_NO_TIME] > 0;
    if (done || namer->too_slow)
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
    namer->too_slow = false;
    malloc_trim(0);
    namer->untrimmed_since_ns = namer->users > 0 ? now_ns : 0;
}

static size_t modules_to_save(const struct saving *saving)
{
    return BUFFER_COUNT(&saving->unmapped.modules, struct module_info) - saving->next_module;
}

static void drop_saving(struct saving *saving)
{
    buffer_free(&saving->unmapped.modules);
    buffer_free(&saving->unmapped.frames);
    names_writer_free(&saving->writer);
    *saving = (struct saving){0};
}

static const struct module_info *module_being_saved(const struct saving *saving)
{
    return (const struct module_info *)saving->unmapped.modules.data + saving->next_module;
}

static void finish_module(struct namer *namer)
{
    struct saving *const saving = &namer->saving;
    CLEANUP(buffer_free) struct buffer saved = {0};
    names_writer_finish(&saving->writer, &saved);
    names_writer_free(&saving->writer);
    symbolizer_close_files(namer->symbolizer);
    namer->service->save_names(namer->service->context, module_being_saved(saving)->serial, &saved);
    saving->next_module++;
    saving->spent_ns = 0;
}

/* Names one frame, or ends a module that has no more. False if that must wait. */
static bool save_next(struct namer *namer, int64_t now_ns)
{
    struct saving *const saving = &namer->saving;
    const frame_t *const frames = saving->unmapped.frames.data;
    const size_t count = BUFFER_COUNT(&saving->unmapped.frames, frame_t);
    if (saving->next_frame == count ||
        frame_module(frames[saving->next_frame]) != FRAME_FIRST_MODULE + saving->next_module) {
        finish_module(namer);
        return true;
    }
    const frame_t frame = frames[saving->next_frame];
    const int64_t deadline_ns = saving->spent_ns < MODULE_SAVING_NS ? now_ns + NAMING_NS : 0;
    const struct symbol symbol = symbolizer_find(namer->symbolizer, module_being_saved(saving),
                                                 frame_offset(frame), deadline_ns);
    saving->spent_ns += monotonic_ns() - now_ns;
    /* It was hurried by another thread, and what is saved stays as it is. */
    if (symbol.shortfall == SHORTFALL_NO_TIME && monotonic_ns() < deadline_ns)
        return false;
    names_writer_add(&saving->writer, frame_offset(frame), symbol);
    while (saving->next_frame < count && frames[saving->next_frame] == frame)
        saving->next_frame++;
    return true;
}

static bool begin_saving(struct namer *namer)
{
    struct unmapped_modules *const unmapped = &namer->saving.unmapped;
    const int error = namer->service->take_unmapped(namer->service->context, unmapped);
    namer->save_wanted = error < 0;
    if (error < 0 || unmapped->modules.size == 0) {
        drop_saving(&namer->saving);
        if (error < 0)
            loop_timer_set(namer->loop, &namer->save_timer, monotonic_ns() + SAVING_PAUSE_NS_MAX);
        return false;
    }
    if (unmapped->frames.size > 0)
        qsort(unmapped->frames.data, BUFFER_COUNT(&unmapped->frames, frame_t), sizeof(frame_t),
              compare_words);
    namer_hold(namer);
    return true;
}

static void save_slice(void *context)
{
    struct namer *const namer = context;
    const int64_t start_ns = monotonic_ns(), start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (modules_to_save(&namer->saving) == 0 && !begin_saving(namer))
        return;
    for (int64_t now_ns = start_ns;
         modules_to_save(&namer->saving) > 0 && now_ns < start_ns + SLICE_NS;
         now_ns = monotonic_ns())
        if (!save_next(namer, now_ns))
            break;
    namer->saving_paid_ns =
        MAXIMUM(namer->saving_paid_ns, start_ns) +
        (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns) * SAVING_TIME_DIVISOR;
    if (modules_to_save(&namer->saving) > 0) {
        loop_timer_set(namer->loop, &namer->save_timer, monotonic_ns() + MILLISECOND_NS);
        return;
    }
    drop_saving(&namer->saving);
    namer_release(namer);
    if (namer->save_wanted)
        namer_save_soon(namer);
}

void namer_save_soon(struct namer *namer)
{
    namer->save_wanted = namer->service->take_unmapped != NULL;
    if (!namer->save_wanted || namer->save_timer.armed)
        return;
    const int64_t now_ns = monotonic_ns();
    const int64_t credit_ns = SAVING_BURST_NS * SAVING_TIME_DIVISOR;
    namer->saving_paid_ns =
        MINIMUM(namer->saving_paid_ns, now_ns + credit_ns + SAVING_PAUSE_NS_MAX);
    loop_timer_set(namer->loop, &namer->save_timer,
                   MAXIMUM(now_ns, namer->saving_paid_ns - credit_ns));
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
                            .save_timer = {.fire = save_slice, .context = namer},
                            .trim_timer = {.fire = trim, .context = namer}};
    return 0;
}

void namer_close(struct namer *namer)
{
    if (!namer->symbolizer)
        return;
    stop_looking_ahead(namer);
    drop_saving(&namer->saving);
    loop_timer_cancel(&namer->save_timer);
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
    if (--namer->users == 0) {
        stop_looking_ahead(namer);
        symbolizer_unload_small(namer->symbolizer);
    }
    const bool overdue = now_ns - namer->untrimmed_since_ns >= UNTRIMMED_NS_MAX;
    loop_timer_set(namer->loop, &namer->trim_timer, overdue ? now_ns : now_ns + TRIM_DELAY_NS);
}

bool namer_look_ahead(struct namer *namer, struct profile_request *request)
{
    if (namer->too_slow)
        return true;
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
