#include "collector/store/requests_private.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/gather/target.h"
#include "collector/store/kernel_names.h"
#include "collector/store/totals.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

static void add_to_window(struct profile_request *request, const struct sample *sample,
                          uint32_t node, size_t *bytes_held)
{
    if (sample->kind == PROFILE_CPU &&
        sample->stream == (request->fast ? CPU_STREAM_SLOW : CPU_STREAM_FAST))
        return;
    const struct trace_span *const span = query_span(&request->query, sample->pid, &sample->span);
    request->has_fast_samples |= sample->kind == PROFILE_CPU && sample->stream == CPU_STREAM_FAST;
    if (sample->kind == PROFILE_WALL) {
        const int64_t span_ns = sample_span_ns(sample);
        int64_t overlap[SAMPLE_VALUES] = {MINIMUM(sample->time_ns, request->end_ns) -
                                          MAXIMUM(sample->time_ns - span_ns, request->start_ns)};
        if (overlap[0] <= 0 || sample->stream == WALL_STREAM_HISTORY)
            return;
        if (span_ns != sample->values[0])
            overlap[0] =
                (int64_t)((double)overlap[0] / (double)span_ns * (double)sample->values[0]);
        tally_add_in(&request->tally, node, overlap[0], span, bytes_held);
    } else if (sample->kind == PROFILE_HEAP && sample->round != 0) {
        const int64_t live[SAMPLE_VALUES] = {0, 0, sample->values[2], sample->values[3]};
        if (request->state == REQUEST_FLUSHING && sample->round == request->round)
            tally_add(&request->tally, node, live, bytes_held);
    } else if (sample->kind == PROFILE_THREADS
                   ? request->state == REQUEST_FLUSHING && sample->round == request->round
                   : sample->time_ns >= request->start_ns && sample->time_ns < request->end_ns) {
        if (sample->kind == PROFILE_CPU)
            tally_add_in(&request->tally, node, sample->values[0], span, bytes_held);
        else
            tally_add(&request->tally, node, sample->values, bytes_held);
    }
}

void requests_add(struct requests *requests, const struct sample *sample)
{
    requests_add_from(requests, sample, (uint32_t)sample->pid);
}

/* Whether a sample's title, if it has one, is among the first few that were seen. */
static bool admit_title(struct requests *requests, const char *labels)
{
    if (!labels || strncmp(labels, TITLE_LABEL, strlen(TITLE_LABEL)) != 0)
        return true;
    const uint64_t hash = hash_bytes(labels, strcspn(labels, "\n")) | 1;
    for (size_t i = 0; i < TITLES_MAX; i++) {
        requests->titles[i] = requests->titles[i] ? requests->titles[i] : hash;
        if (requests->titles[i] == hash)
            return true;
    }
    return false;
}

/* `whole` is the same sample with its frames in the kernel. */
static void add_sample(struct requests *requests, const struct sample *sample,
                       const struct sample *whole, uint32_t owner)
{
    struct store *const store = &requests->store;
    const uint64_t overflows = store->overflows;
    const uint32_t node = store_intern(store, sample);
    /* The change that undoes this one may find room for its whole stack, and so another node. */
    const bool is_cut_change = sample->kind == PROFILE_HEAP &&
                               round_is_live_change(sample->round) && store->overflows != overflows;
    recorder_add(&requests->recorder, sample, is_cut_change ? CALL_TREE_ROOT : node, owner);
    if (kind_accumulates(sample->kind) && (sample->values[0] != 0 || sample->values[1] != 0))
        totals_add(store, &requests->totals[sample->kind], sample, node);
    if (sample->kind == PROFILE_HEAP && sample->round == PEAK_ROUND)
        tally_add(&requests->peak, node,
                  (const int64_t[SAMPLE_VALUES]){0, 0, sample->values[2], sample->values[3]},
                  &store->tally_bytes);
    FOR_EACH_REQUEST (request, requests)
        if (request_is_gathering(request) && request->query.kind == sample->kind &&
            !query_is_past(&request->query))
            add_to_window(request, sample,
                          request->query.kernel && whole->frame_count > sample->frame_count
                              ? store_intern(store, whole)
                              : node,
                          &store->tally_bytes);
}

void requests_add_from(struct requests *requests, const struct sample *sample, uint32_t owner)
{
    char labels[LABELS_TEXT_MAX];
    struct sample whole = *sample;
    if (!admit_title(requests, sample->labels)) {
        (void)snprintf(labels, sizeof labels, TITLE_LABEL "[other]%s",
                       strchrnul(sample->labels, '\n'));
        whole.labels = labels;
    }
    /* A dump has only one for each thread, so its spans can be labels like any other. */
    char spanned[LABELS_TEXT_MAX];
    if (sample->kind == PROFILE_THREADS && span_is_set(&sample->span)) {
        span_format_labels(&sample->span, spanned);
        (void)snprintf(spanned + SPAN_LABELS_LENGTH, sizeof spanned - SPAN_LABELS_LENGTH, "%s",
                       whole.labels ? whole.labels : "");
        whole.labels = spanned;
    }
    struct sample own = whole;
    own.frames += sample_count_kernel_frames(&whole);
    own.frame_count -= sample_count_kernel_frames(&whole);
    add_sample(requests, &own, &whole, owner);
}

static void sink_sample(void *context, const struct sample *sample)
{
    requests_add(context, sample);
}

static void sink_comment(void *context, pid_t pid, enum profile_kind kind, const char *text)
{
    requests_note(context, pid, kind, text);
}

static void sink_kernel_share(void *context, pid_t pid, const struct kernel_share *share)
{
    requests_add_kernel_share(context, pid, share);
}

static void begin_peak(void *context)
{
    struct requests *const requests = context;
    store_detach(&requests->store, &requests->peak);
    store_attach(&requests->store, &requests->peak);
}

static void end_program(void *context, pid_t pid)
{
    recorder_end_process(&((struct requests *)context)->recorder, (uint32_t)pid);
}

struct sink requests_sink(struct requests *requests, bool wants_peaks)
{
    return (struct sink){requests,     sink_sample,
                         sink_comment, wants_peaks ? begin_peak : NULL,
                         end_program,  sink_kernel_share};
}

void requests_update_kinds(struct requests *requests)
{
    const uint32_t optional = 1U << PROFILE_HEAP | 1U << PROFILE_MUTEX | 1U << PROFILE_BLOCK;
    requests->service.kinds_off = optional & ~requests->gatherer->kinds_seen;
}

static void note_caveats(struct requests *requests)
{
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        if (recorder_caveat(kind) &&
            requests->service.kinds & ~requests->service.kinds_off & 1U << kind)
            recorder_add_comment(&requests->recorder, 0, kind, recorder_caveat(kind));
}

void requests_tick(struct requests *requests, int64_t others_resident_bytes)
{
    const struct gatherer *const gatherer = requests->gatherer;
    recorder_tick(&requests->recorder, gatherer->resident_bytes + others_resident_bytes,
                  !TAILQ_EMPTY(&gatherer->targets));
    followers_tick(requests);
}

struct demand requests_demand(const struct requests *requests)
{
    struct demand demand = {.store = (uint32_t)requests->store.history.opened_ns | 1};
    if (requests->settings->history_ns > 0) {
        demand.hz[PROFILE_CPU] = requests->settings->hz;
        demand.history = followers_exist(requests) ? HISTORY_FOLLOWED : HISTORY_KEPT;
    }
    FOR_EACH_REQUEST (request, requests) {
        const struct profile_query *const query = &request->query;
        if (!request_is_gathering(request) || query->duration_ns == 0)
            continue;
        demand.hz[query->kind] =
            MAXIMUM(demand.hz[query->kind], query_hz(query, requests->settings));
        /* A wall profile takes its running threads' stacks from the CPU timers. */
        if (query->kind == PROFILE_WALL)
            demand.hz[PROFILE_CPU] = MAXIMUM(demand.hz[PROFILE_CPU], requests->settings->hz);
        if (request->fast)
            demand.fast_hz = MAXIMUM(demand.fast_hz, query_hz(query, requests->settings));
        demand.signal |= query->signal;
        demand.kernel |= query->kernel;
    }
    return demand;
}

int64_t requests_next_due_ns(const struct requests *requests)
{
    int64_t due_ns = NO_DEADLINE;
    FOR_EACH_REQUEST (request, requests)
        if (request->state == REQUEST_OPEN)
            due_ns = MINIMUM(due_ns, request->due_ns);
    return due_ns;
}

bool requests_begin_flush(struct requests *requests, int64_t now_ns, struct flush *flush)
{
    *flush = (struct flush){.round = requests->round + 1, .time_ns = now_ns};
    FOR_EACH_REQUEST (request, requests) {
        if (request->state != REQUEST_OPEN || request->due_ns > now_ns)
            continue;
        request->state = REQUEST_FLUSHING;
        request->round = requests->round = flush->round;
        flush->kinds |= 1U << request->query.kind;
        flush->signal |= request->query.signal;
        /* Time that was accounted for while it waited may be dated to a later second. */
        if (request->query.until_now)
            request->end_ns = MAXIMUM(request->end_ns, now_ns);
        if (request->query.duration_ns > 0 || request->query.until_now)
            flush->time_ns = MINIMUM(flush->time_ns, request->end_ns - 1);
    }
    if (followers_exist(requests) && now_ns >= requests->comments_due_ns) {
        if (requests->routine_due_ns != 0 && requests->comments_due_ns == requests->routine_due_ns)
            flush->unhurried = ~flush->kinds;
        requests->comments_due_ns = requests->routine_due_ns = now_ns + COMMENTS_INTERVAL_NS;
        requests->is_flushing_comments = true;
        requests->round = flush->round;
        flush->kinds |= requests->service.kinds & ~(1U << PROFILE_THREADS);
        recorder_begin_comments(&requests->recorder, requests->recorder.comments_since_ns);
    }
    return flush->kinds != 0;
}

void requests_end_flush(struct requests *requests)
{
    requests_update_kinds(requests);
    if (requests->is_flushing_comments) {
        note_caveats(requests);
        recorder_begin_comments(&requests->recorder, monotonic_ns());
    }
    requests->is_flushing_comments = false;
    FOR_EACH_REQUEST (request, requests) {
        if (request->state != REQUEST_FLUSHING)
            continue;
        request->state = REQUEST_DONE;
        if (request->query.kind == PROFILE_HEAP && query_is_past(&request->query) &&
            !TAILQ_EMPTY(&requests->gatherer->targets))
            live_totals_record_departures(
                &requests->store.live, &requests->store.history,
                history_second(&requests->store.history, request->end_ns - 1) + 1);
        eventfd_write(requests->service.ready_fd, 1);
    }
}

void requests_release_files(struct requests *requests)
{
    if (modules_close_unmapped(requests->modules))
        eventfd_write(requests->service.ready_fd, 1);
}

void request_cut_short(struct profile_request *request, const char *reason, int64_t now_ns)
{
    if (request->state != REQUEST_OPEN || request->due_ns <= now_ns)
        return;
    const int64_t began_ns = request->start_ns - request->query.delay_ns;
    struct reason note;
    (void)snprintf(note.text, sizeof note.text, "%s, so this profile ends after %lld ms", reason,
                   (long long)((now_ns - began_ns) / MILLISECOND_NS));
    request_note(request, note.text);
    request->start_ns = MINIMUM(request->start_ns, now_ns);
    request->end_ns = request->due_ns = now_ns;
}

void requests_cut_short(struct requests *requests, const char *reason)
{
    const int64_t now_ns = monotonic_ns();
    if (!requests->is_flushing_comments)
        requests->comments_due_ns = now_ns;
    FOR_EACH_REQUEST (request, requests)
        request_cut_short(request, reason, now_ns);
}

static int begin_locked(struct requests *requests, const struct profile_query *query,
                        struct profile_request **result, struct reason *why)
{
    struct profile_request *request = requests->open;
    while (request < requests->open + OPEN_REQUESTS_MAX && request->state != REQUEST_FREE)
        request++;
    if (request == requests->open + OPEN_REQUESTS_MAX)
        return explain(why, -EBUSY, "too many open requests: the limit is %d", OPEN_REQUESTS_MAX);

    const int64_t start_ns = monotonic_ns() + query->delay_ns;
    struct profile_request opened = {.state = REQUEST_OPEN,
                                     .query = *query,
                                     .start_ns = start_ns,
                                     .end_ns = start_ns + query->duration_ns,
                                     .due_ns = start_ns + query->duration_ns,
                                     .tally = {.kind = query->kind}};
    opened.fast = query->kind == PROFILE_CPU && requests->rate_hz_max > 0 &&
                  query_hz(query, requests->settings) > requests->rate_hz_max;
    const int error = query_is_past(query) ? past_place(requests, &opened, why) : 0;
    if (error < 0)
        return error;
    *request = opened;
    store_attach(&requests->store, &request->tally);
    eventfd_write(requests->wake_fd, 1);
    *result = request;
    return 0;
}

static struct requests *enter(void *context)
{
    struct requests *const requests = context;
    lock_take(requests->lock);
    return requests;
}

static void leave(struct requests *const *requests)
{
    lock_release((*requests)->lock);
}

static int begin(void *context, const struct profile_query *query, struct profile_request **request,
                 struct reason *why)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    return begin_locked(requests, query, request, why);
}

static int peek(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    return answers_snapshot(requests, request, snapshot);
}

/* The kernel's names take long to read, so that is done without the lock. */
static int take(void *context, struct profile_request *request, struct snapshot *snapshot)
{
    struct requests *const requests = enter(context);
    const int error =
        request->state == REQUEST_DONE ? answers_snapshot(requests, request, snapshot) : -EAGAIN;
    const bool has_kernel = error == 0 && request->query.kernel;
    const int proc = requests->gatherer->proc;
    leave(&requests);
    if (has_kernel)
        kernel_names_apply(proc, snapshot);
    return error;
}

static void end(void *context, struct profile_request *request)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    store_detach(&requests->store, &request->tally);
    buffer_free(&request->notes);
    request->state = REQUEST_FREE;
    eventfd_write(requests->wake_fd, 1);
}

static int open_module(void *context, uint64_t serial)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    return modules_open(requests->modules, serial);
}

static int take_unmapped(void *context, struct unmapped_modules *unmapped)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    return store_take_unmapped(&requests->store, unmapped);
}

static void save_names(void *context, uint64_t serial, const struct buffer *names)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    modules_end_naming(requests->modules, serial, names);
}

static int find_module(void *context, uint64_t address, struct module_info *info)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    const struct module *found = NULL;
    for (uint32_t i = 0; i < requests->modules->limit; i++) {
        const struct module *const module = modules_get(requests->modules, i);
        if (module && module->info.kind == MODULE_ELF && address >= module->info.start &&
            address < module->info.limit && (!found || found->mappings < module->mappings))
            found = module;
    }
    if (found)
        *info = found->info;
    return found ? 0 : -ENOENT;
}

static void read_counters(void *context, struct counters *counters)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    *counters = requests->gatherer->counters;
    if (requests->add_counters)
        requests->add_counters(requests->counters_context, counters);
    store_read_counters(&requests->store, monotonic_ns(), counters);
}

static int read_timeline(void *context, const struct timeline_query *query,
                         struct timeline *timeline)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    FOR_EACH_TARGET (target, &requests->gatherer->targets)
        wall_settle_idle(target);
    return past_timeline(requests, query, timeline);
}

static int follow(void *context, int64_t since_unix_ns, int wake_fd, struct follower **follower)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    const bool is_first = !followers_exist(requests);
    const int error = followers_add(requests, since_unix_ns, wake_fd, follower);
    if (error == 0 && is_first) {
        /* Not at once, since a process that has only just begun has nothing to say. */
        requests->comments_due_ns = monotonic_ns() + SECOND_NS;
        recorder_begin_comments(&requests->recorder, (*follower)->since_ns);
        eventfd_write(requests->wake_fd, 1);
    }
    return error;
}

static int take_news(void *context, struct follower *follower, struct news *news)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    return followers_take_news(requests, follower, news);
}

static void unfollow(void *context, struct follower *follower)
{
    CLEANUP(leave) struct requests *const requests = enter(context);
    followers_remove(requests, follower);
}

int requests_open(struct requests *requests)
{
    CLEANUP(close_fd) int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    const int ready_fd = wake_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ready_fd < 0)
        return -errno;
    requests->wake_fd = take_fd(&wake_fd);
    requests->service = (struct profile_service){.context = requests,
                                                 .kinds = (1U << PROFILE_KIND_COUNT) - 1,
                                                 .ready_fd = ready_fd,
                                                 .begin = begin,
                                                 .take = take,
                                                 .peek = peek,
                                                 .end = end,
                                                 .open_module = open_module,
                                                 .take_unmapped = take_unmapped,
                                                 .save_names = save_names,
                                                 .find_module = find_module,
                                                 .read_counters = read_counters,
                                                 .read_timeline = read_timeline,
                                                 .follow = follow,
                                                 .take_news = take_news,
                                                 .unfollow = unfollow};
    requests->recorder.store = &requests->store;
    requests_update_kinds(requests);
    requests->settings = requests->gatherer->settings;
    requests->store.modules = requests->modules = requests->gatherer->modules;
    requests->peak.kind = PROFILE_HEAP;
    store_attach(&requests->store, &requests->peak);
    history_open(&requests->store.history, settings_memory_history_ns(requests->settings),
                 monotonic_ns(), clock_ns(CLOCK_REALTIME));
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++) {
        requests->totals[kind].kind = kind;
        store_attach(&requests->store, &requests->totals[kind]);
    }
    return 0;
}

void requests_close(struct requests *requests, bool forked)
{
    if (!requests->service.context)
        return;
    if (!forked) {
        close(requests->wake_fd);
        close(requests->service.ready_fd);
    }
    store_free(&requests->store);
    FOR_EACH_REQUEST (request, requests)
        buffer_free(&request->notes);
    *requests = (struct requests){0};
}
