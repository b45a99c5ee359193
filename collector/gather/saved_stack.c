#include "collector/gather/saved_stack.h"

#include "collector/gather/compose.h"
#include "collector/gather/thread_name.h"

#include <string.h>

enum { POOL_BYTES = BY_WORD_SIZE(16 << 20, 768 << 10), SMALLEST_BYTES = 128 };

_Static_assert(sizeof(struct saved_stack) + SAMPLE_FRAMES_MAX * sizeof(frame_t) + SAMPLE_TEXT_MAX +
                       RUNTIME_THREAD_NAME_MAX <=
                   SMALLEST_BYTES << (STACK_SIZE_CLASSES - 1),
               "the largest sample fits");

static struct saved_stack *allocate(struct stack_pool *pool, uint32_t size_class)
{
    const size_t size = (size_t)SMALLEST_BYTES << size_class;
    struct saved_stack *const reused = pool->unused[size_class];
    if (reused) {
        pool->unused[size_class] = reused->next;
        return reused;
    }
    if (!pool->memory)
        pool->memory = pages_allocate(POOL_BYTES);
    if (!pool->memory || pool->used + size > POOL_BYTES)
        return NULL;
    pool->used += size;
    return (struct saved_stack *)(pool->memory + pool->used - size);
}

void stack_pool_free(struct stack_pool *pool)
{
    pages_free(pool->memory, POOL_BYTES);
    *pool = (struct stack_pool){0};
}

struct saved_stack *saved_stack_new(struct target *target, const struct sample *sample, int state,
                                    uint32_t labels, uint32_t generation)
{
    const size_t frames_size = sample->frame_count * sizeof(frame_t);
    const size_t name_size = sample->runtime_thread ? strlen(sample->runtime_thread) + 1 : 0;
    uint16_t size_class = 0;
    while ((size_t)SMALLEST_BYTES << size_class <
           sizeof(struct saved_stack) + frames_size + sample->text_size + name_size)
        size_class++;
    struct saved_stack *const stack = allocate(&target->gatherer->stacks, size_class);
    if (!stack)
        return NULL;
    *stack = (struct saved_stack){.time_ns = sample->time_ns,
                                  .last_serial = target->gatherer->modules->last_serial,
                                  .state = state,
                                  .labels = labels,
                                  .span = sample->span,
                                  .generation = generation,
                                  .frame_count = sample->frame_count,
                                  .text_size = sample->text_size,
                                  .name_size = (uint16_t)name_size,
                                  .size_class = size_class};
    memcpy(stack->frames, sample->frames, frames_size);
    if (sample->text_size > 0)
        memcpy(stack->frames + stack->frame_count, sample->text, sample->text_size);
    if (name_size > 0)
        memcpy((char *)stack->frames + frames_size + sample->text_size, sample->runtime_thread,
               name_size);
    return stack;
}

struct saved_stack *saved_stack_unsampled(struct target *target, uint64_t start_address,
                                          uint32_t labels)
{
    const uint32_t generation = unwinder_generation(&target->unwinder);
    struct sample sample = {0};
    frame_t frames[MARKER_FRAMES_MAX];
    compose_marker(target, MARKER_UNSAMPLED, start_address, generation, frames, &sample);
    return saved_stack_new(target, &sample, STATE_BLOCKED, labels, generation);
}

bool saved_stack_equal(const struct saved_stack *a, const struct saved_stack *b)
{
    return a && b && a->state == b->state && a->labels == b->labels &&
           span_equal(&a->span, &b->span) && a->frame_count == b->frame_count &&
           a->text_size == b->text_size && a->name_size == b->name_size &&
           memcmp(a->frames, b->frames,
                  a->frame_count * sizeof(frame_t) + a->text_size + a->name_size) == 0;
}

void saved_stack_free(struct target *target, struct saved_stack *stack)
{
    struct stack_pool *const pool = &target->gatherer->stacks;
    if (!stack)
        return;
    stack->next = pool->unused[stack->size_class];
    pool->unused[stack->size_class] = stack;
}

/* A saved stack does not keep its modules, and one that was unloaded may have been swept.
 * Its number may then be that of a later module. */
static bool modules_exist(const struct modules *modules, const struct saved_stack *stack)
{
    for (uint32_t i = 0; i < stack->frame_count; i++) {
        const uint32_t number = frame_module(stack->frames[i]);
        const struct module *const module = modules_get(modules, number);
        if (number >= FRAME_FIRST_MODULE && (!module || module->info.serial > stack->last_serial))
            return false;
    }
    return true;
}

void saved_stack_emit(struct target *target, const struct saved_stack *stack, int state,
                      struct sample sample)
{
    const frame_t lost = frame_marker(MARKER_LOST);
    char labels[LABELS_TEXT_MAX];
    title_read_labels(target, stack ? stack->labels : 0, labels);
    if (stack && stack->name_size > 0)
        sample.runtime_thread =
            (const char *)(stack->frames + stack->frame_count) + stack->text_size;
    thread_name_apply(target, &sample, labels);
    task_state_label(state, labels + strlen(labels));
    if (stack)
        sample.span = stack->span;
    if (stack &&
        (stack->generation != unwinder_generation(&target->unwinder) ||
         stack->last_serial != target->gatherer->modules->last_serial) &&
        !modules_exist(target->gatherer->modules, stack))
        stack = NULL;
    sample.pid = target->pid;
    sample.labels = labels;
    sample.frames = stack ? stack->frames : &lost;
    sample.frame_count = stack ? stack->frame_count : 1;
    sample.text = stack ? (const char *)(stack->frames + stack->frame_count) : NULL;
    sample.text_size = stack ? stack->text_size : 0;
    sink_add(&target->gatherer->sink, &sample);
}
