/* Every figure that the profiler keeps about itself, for /metrics and the status route. */
#pragma once

#include "web/web.h"

typedef void metric_visitor(void *context, const struct counter_description *description,
                            uint64_t value);

/* The rows of one metric come together, and the first has its help. */
void metrics_visit(const struct web *web, metric_visitor *visit, void *context);
/* Answers as /metrics does, with these alone. */
void metrics_answer_figures(const struct web_figures *figures, struct http_request *request);
