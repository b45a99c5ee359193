/* Counts the memory that naming maps, and refuses what would pass a limit. Budgets form a tree, so
 * that each part knows what it holds; the root's limit binds them all. A null budget has no limit.
 */
#pragma once

#include "collector/base/buffer.h"

struct budget {
    struct budget *parent;
    size_t used;
    size_t limit;  /* of the root */
    bool optional; /* it leaves a quarter more of the limit free than its parent must */
};

size_t budget_room(const struct budget *budget);
/* For memory that a library has allocated. */
bool budget_take(struct budget *budget, size_t size);
void budget_give_back(struct budget *budget, size_t size);
/* In all the budgets of this process. */
size_t budget_used_by_all(void);
/* Zeroed pages, or null. */
void *budget_allocate(struct budget *budget, size_t size);
void budget_free(struct budget *budget, void *pages, size_t size);

/* A growable run of bytes, charged to a budget. Set `budget` in a zeroed one; freeing keeps it. */
struct array {
    void *data; /* moves as the array grows */
    size_t size;
    size_t capacity;
    struct budget *budget;
};

/* Any new bytes hold nothing in particular. */
int array_resize(struct array *array, size_t size);
int array_append(struct array *array, const void *bytes, size_t size);
/* Gives back the room that it has not used. The bytes may move. */
void array_trim(struct array *array);
void array_free(struct array *array);
