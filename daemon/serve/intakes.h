/* `serve --store`: keeps an intake for each service in the runtime directory. */
#pragma once

#include "daemon/serve/catalog.h"
#include "web/loop.h"

struct intakes;

/* It stores to the catalog's disk. Null, with errno set, if it cannot start. */
struct intakes *intakes_new(struct loop *loop, struct catalog *catalog);
/* Accepts null. */
void intakes_free(struct intakes *intakes);
/* The Unix time from which a live service can be trusted to hold its own history. `*is_current`
 * tells whether the store has its latest. */
int64_t intakes_held_since_ns(const struct intakes *intakes, const struct service *service,
                              bool *is_current);
