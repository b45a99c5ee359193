/* The list of services, for scrapers and for people. */
#pragma once

#include "daemon/serve/catalog.h"
#include "proto/output.h"

#include <stdio.h>

/* Prometheus HTTP discovery. `address` is the HOST:PORT by which the scraper reaches us. */
void listing_write_targets(struct output *output, const struct catalog *catalog,
                           const char *address);
/* `base` is the relative URL of /debug/pprof/ from the page. */
void listing_write_page(struct output *page, const struct catalog *catalog, const char *base);
void listing_write_table(FILE *stream, const struct catalog *catalog);
