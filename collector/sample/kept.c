#include "collector/sample/kept.h"

#include "collector/sample/labels.h"
#include "collector/sample/task.h"

#include <string.h>
#include <sys/auxv.h>

enum { POOL_BYTES = 16 << 20, SMALLEST_BYTES = 128, SIZE_CLASSES = 11 };

_Static_assert(sizeof(struct kept) + SAMPLE_FRAMES_MAX * sizeof(frame_t) + SAMPLE_TEXT_MAX <=
                   SMALLEST_BYTES << (SIZE_CLASSES - 1),
               "the largest sample fits");
_Static_assert(LABEL_SET_BYTES_MAX + STATE_TEXT_MAX <= LABELS_TEXT_MAX, "the state fits");

static struct {
    char *memory;
    size_t used;
    struct kept *unused[SIZE_CLASSES];
} pool;

static struct kept *allocate(uint32_t size_class)
{
    const size_t size = (size_t)SMALLEST_BYTES << size_class;
    struct kept *const reused = pool.unused[size_class];
    if (reused) {
        pool.unused[size_class] = reused->next;
        return reused;
    }
    if (!pool.memory)
        pool.memory = pages_allocate(POOL_BYTES);
    if (!pool.memory || pool.used + size > POOL_BYTES)
        return NULL;
    pool.used += size;
    return (struct kept *)(pool.memory + pool.used - size);
}

struct kept *kept_new(const struct sample *sample, int state, uint32_t labels, uint32_t generation)
{
    const size_t frames_size = sample->frame_count * sizeof(frame_t);
    uint32_t size_class = 0;
    while ((size_t)SMALLEST_BYTES << size_class <
           sizeof(struct kept) + frames_size + sample->text_size)
        size_class++;
    struct kept *const kept = allocate(size_class);
    if (!kept)
        return NULL;
    *kept = (struct kept){.time_ns = sample->time_ns,
                          .state = state,
                          .labels = labels,
                          .generation = generation,
                          .frame_count = sample->frame_count,
                          .text_size = sample->text_size,
                          .size_class = size_class};
    memcpy(kept->frames, sample->frames, frames_size);
    if (sample->text_size > 0)
        memcpy(kept->frames + kept->frame_count, sample->text, sample->text_size);
    return kept;
}

struct kept *kept_unsampled(struct collection *collection, uint64_t start_address, uint32_t labels)
{
    const struct address_space *const space = &collection->unwinder.space;
    const struct placement *const code =
        address_space_find(space, start_address, space->generation);
    frame_t frames[2 + ROOT_FRAMES_MAX] = {frame_marker(MARKER_UNSAMPLED)};
    struct sample sample = {.frames = frames, .frame_count = 1};
    if (code && code->module) {
        frames[sample.frame_count++] = frame_make(code->module, start_address - code->bias);
        for (size_t i = 0; i < ROOT_FRAMES_MAX && collection->root_frames[i]; i++)
            if (start_address != getauxval(AT_ENTRY))
                frames[sample.frame_count++] = collection->root_frames[i];
    }
    return kept_new(&sample, STATE_BLOCKED, labels, space->generation);
}

bool kept_equal(const struct kept *a, const struct kept *b)
{
    return a && b && a->state == b->state && a->labels == b->labels &&
           a->frame_count == b->frame_count && a->text_size == b->text_size &&
           memcmp(a->frames, b->frames, a->frame_count * sizeof(frame_t) + a->text_size) == 0;
}

void kept_free(struct kept *kept)
{
    if (!kept)
        return;
    kept->next = pool.unused[kept->size_class];
    pool.unused[kept->size_class] = kept;
}

void kept_free_pool(void)
{
    pages_free(pool.memory, POOL_BYTES);
    memset(&pool, 0, sizeof pool);
}

void kept_emit(struct collection *collection, const struct kept *kept, int state,
               struct sample sample)
{
    const frame_t lost = frame_marker(MARKER_LOST);
    const char *const own = kept ? labels_text(kept->labels) : NULL;
    char labels[LABELS_TEXT_MAX];
    task_state_label(state, stpcpy(labels, own ? own : ""));
    sample.pid = collection->pid;
    sample.labels = labels;
    sample.frames = kept ? kept->frames : &lost;
    sample.frame_count = kept ? kept->frame_count : 1;
    sample.text = kept ? (const char *)(kept->frames + kept->frame_count) : NULL;
    sample.text_size = kept ? kept->text_size : 0;
    collection->sink.add(&sample);
}
