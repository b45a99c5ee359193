#include "collector/symbol/budget.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 << 10 };

static _Atomic size_t used_by_all;

static size_t whole_pages(size_t size)
{
    return ROUND_UP(size, (size_t)getpagesize());
}

size_t budget_room(const struct budget *budget)
{
    if (!budget)
        return SIZE_MAX;
    size_t quarters = 4;
    for (; budget->parent; budget = budget->parent)
        quarters -= budget->optional;
    const size_t limit = budget->limit / 4 * quarters;
    return limit - MINIMUM(limit, budget->used);
}

bool budget_take(struct budget *budget, size_t size)
{
    if (size > budget_room(budget))
        return false;
    if (budget)
        used_by_all += size;
    for (; budget; budget = budget->parent)
        budget->used += size;
    return true;
}

void budget_give_back(struct budget *budget, size_t size)
{
    if (budget)
        used_by_all -= size;
    for (; budget; budget = budget->parent)
        budget->used -= size;
}

size_t budget_used_by_all(void)
{
    return used_by_all;
}

void *budget_allocate(struct budget *budget, size_t size)
{
    if (size > SIZE_MAX / 4 || !budget_take(budget, whole_pages(size)))
        return NULL;
    void *const pages = pages_allocate(size);
    if (!pages)
        budget_give_back(budget, whole_pages(size));
    return pages;
}

void budget_free(struct budget *budget, void *pages, size_t size)
{
    if (pages)
        budget_give_back(budget, whole_pages(size));
    pages_free(pages, size);
}

/* A mapping is whole pages, and a block from malloc never is. */
static bool is_from_malloc(const struct array *array)
{
    return array->capacity != whole_pages(array->capacity);
}

static void *move_to_pages(const struct array *array, size_t capacity)
{
    if (array->data && !is_from_malloc(array))
        return pages_grow(array->data, array->capacity, capacity);
    void *const pages = pages_allocate(capacity);
    if (pages && array->data) {
        memcpy(pages, array->data, array->capacity);
        free(array->data);
    }
    return pages;
}

static bool grow(struct array *array, size_t capacity)
{
    if (!budget_take(array->budget, capacity - array->capacity))
        return false;
    void *const data = move_to_pages(array, capacity);
    if (!data) {
        budget_give_back(array->budget, capacity - array->capacity);
        return false;
    }
    array->data = data;
    array->capacity = capacity;
    return true;
}

int array_resize(struct array *array, size_t size)
{
    if (size > array->capacity) {
        const size_t ample = MAXIMUM(array->capacity + array->capacity / 2, (size_t)FIRST_CAPACITY);
        if (size > SIZE_MAX / 4 || !grow(array, whole_pages(MAXIMUM(size, ample))))
            return -ENOMEM;
    }
    array->size = size;
    return 0;
}

int array_append(struct array *array, const void *bytes, size_t size)
{
    if (array_resize(array, array->size + size) < 0)
        return -ENOMEM;
    if (size > 0)
        memcpy((char *)array->data + array->size - size, bytes, size);
    return 0;
}

/* Thousands of small indexes are kept, and a process has a limited number of mappings. */
static bool move_to_malloc(struct array *array)
{
    const size_t size = array->size, capacity = size + (size == whole_pages(size));
    void *const block =
        capacity < MINIMUM(array->capacity, (size_t)FIRST_CAPACITY) ? malloc(capacity) : NULL;
    if (!block)
        return false;
    memcpy(block, array->data, size);
    pages_free(array->data, array->capacity);
    budget_give_back(array->budget, array->capacity - capacity);
    array->data = block;
    array->capacity = capacity;
    return true;
}

void array_trim(struct array *array)
{
    const size_t capacity = whole_pages(array->size);
    if (capacity == 0) {
        array_free(array);
    } else if (!is_from_malloc(array) && !move_to_malloc(array) && capacity < array->capacity) {
        budget_free(array->budget, (char *)array->data + capacity, array->capacity - capacity);
        array->capacity = capacity;
    }
}

void array_free(struct array *array)
{
    if (is_from_malloc(array)) {
        budget_give_back(array->budget, array->capacity);
        free(array->data);
    } else {
        budget_free(array->budget, array->data, array->capacity);
    }
    *array = (struct array){.budget = array->budget};
}
