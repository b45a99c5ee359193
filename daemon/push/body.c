#include "daemon/push/body.h"

#include "proto/labels.h"
#include "proto/pyroscope.pb-c.h"
#include "proto/render.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

enum { LABEL_NAME_MAX = 256, LABEL_VALUE_BYTES_MAX = 2048, OWN_LABELS = 2 };

/* It stays the same when a request is sent again, so a receiver can tell that. */
static void make_id(uint8_t id[PROFILE_ID_BYTES])
{
    const uint64_t times[] = {hash_word((uint64_t)clock_ns(CLOCK_REALTIME)),
                              hash_word((uint64_t)monotonic_ns())};
    if (getrandom(id, PROFILE_ID_BYTES, GRND_NONBLOCK) != PROFILE_ID_BYTES)
        memcpy(id, times, PROFILE_ID_BYTES);
}

/* `origin` is null for pprof. */
static int render(const struct snapshot *snapshot, const struct otlp_origin *origin,
                  struct output *output)
{
    const struct render_job job = {.options = {profile_type_of_kind(snapshot->kind),
                                               .format = origin ? FORMAT_OTLP : FORMAT_PPROF},
                                   .snapshot = snapshot,
                                   .origin = origin,
                                   .deadline_ns = INT64_MAX};
    struct rendering rendering = {0};
    const int error = render_profile(&job, &rendering);
    *output = rendering.output;
    return error;
}

/* Before version 2, Pyroscope refuses a whole profile for one name that Prometheus would. */
static void make_label_name(char *name, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (!isalpha((unsigned char)name[i]) && (i == 0 || !isdigit((unsigned char)name[i])))
            name[i] = '_';
}

static void rename_sample_labels(struct snapshot *snapshot)
{
    const struct snapshot_sample *const samples = snapshot->samples.data;
    struct label label;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        for (const char *rest = snapshot_text(snapshot, samples[i].labels);
             label_next(&rest, &label);)
            make_label_name((char *)label.key, label.key_size);
}

static const char *series_name(enum profile_kind kind)
{
    return kind == PROFILE_CPU    ? "process_cpu"
           : kind == PROFILE_HEAP ? "memory"
                                  : profile_type_of_kind(kind)->name;
}

/* The first of equal names counts. Names that start with two underscores are Pyroscope's own. */
static int list_series_labels(const struct pairs *resource, enum profile_kind kind,
                              struct pairs *labels)
{
    CLEANUP(output_free) struct output scratch = {0};
    int error = pairs_set(labels, "__name__", series_name(kind));
    if (error == 0)
        error = pairs_set(labels, "__delta__", "false");
    for (size_t i = 0; error == 0 && i < MINIMUM(resource->count, PYROSCOPE_ATTRIBUTES_MAX); i++) {
        const char *value = resource->each[i].value;
        char name[LABEL_NAME_MAX];
        (void)snprintf(name, sizeof name, "%s", resource->each[i].key);
        make_label_name(name, strlen(name));
        value = output_as_utf8(&scratch, value, strlen(value));
        if (value[0] && strlen(value) <= LABEL_VALUE_BYTES_MAX && strncmp(name, "__", 2) != 0 &&
            !pairs_find(labels, name))
            error = pairs_set(labels, name, value);
    }
    return error < 0 ? error : scratch.error;
}

static void pack_series(const struct pairs *labels, const struct buffer *profile,
                        const uint8_t id[PROFILE_ID_BYTES], struct output *body)
{
    Pprofd__Pyroscope__Label each[OWN_LABELS + PYROSCOPE_ATTRIBUTES_MAX];
    Pprofd__Pyroscope__Label *pointers[COUNT_OF(each)];
    for (size_t i = 0; i < labels->count; i++) {
        pprofd__pyroscope__label__init(&each[i]);
        each[i].name = (char *)labels->each[i].key;
        each[i].value = (char *)labels->each[i].value;
        pointers[i] = &each[i];
    }
    char digits[BUILD_ID_TEXT_MAX], uuid[sizeof digits];
    build_id_format(id, PROFILE_ID_BYTES, digits);
    (void)snprintf(uuid, sizeof uuid, "%.8s-%.4s-%.4s-%.4s-%.12s", digits, digits + 8, digits + 12,
                   digits + 16, digits + 20);
    Pprofd__Pyroscope__Sample sample = PPROFD__PYROSCOPE__SAMPLE__INIT;
    sample.raw_profile = (ProtobufCBinaryData){profile->size, profile->data};
    sample.id = uuid;
    Pprofd__Pyroscope__Series series = PPROFD__PYROSCOPE__SERIES__INIT;
    series.n_labels = labels->count;
    series.labels = pointers;
    series.n_samples = 1;
    series.samples = (Pprofd__Pyroscope__Sample *[]){&sample};
    Pprofd__Pyroscope__Request request = PPROFD__PYROSCOPE__REQUEST__INIT;
    request.n_series = 1;
    request.series = (Pprofd__Pyroscope__Series *[]){&series};
    uint8_t *const room =
        output_extend(body, pprofd__pyroscope__request__get_packed_size(&request));
    if (room)
        pprofd__pyroscope__request__pack(&request, room);
}

static int write_for_pyroscope(const struct pairs *resource, struct snapshot *snapshot,
                               const uint8_t id[PROFILE_ID_BYTES], struct output *body)
{
    CLEANUP(output_free) struct output profile = {0};
    CLEANUP(pairs_free) struct pairs labels = {0};
    rename_sample_labels(snapshot);
    int error = render(snapshot, NULL, &profile);
    if (error == 0)
        error = list_series_labels(resource, snapshot->kind, &labels);
    if (error == 0)
        pack_series(&labels, &profile.bytes, id, body);
    return error < 0 ? error : body->error;
}

int body_write(const struct endpoint *endpoint, const struct pairs *resource,
               struct snapshot *snapshot, struct output *body)
{
    uint8_t id[PROFILE_ID_BYTES];
    make_id(id);
    if (endpoint->protocol == PUSH_PYROSCOPE)
        return write_for_pyroscope(resource, snapshot, id, body);
    const int error =
        render(snapshot, &(struct otlp_origin){resource->each, resource->count, id}, body);
    return error < 0 || !endpoint->compresses ? error : output_compress(body);
}
