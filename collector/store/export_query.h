/* What the arguments of pprofd_write_profile ask of a service, and the bytes that answer them. */
#pragma once

#include "collector/store/service.h"

/* -ENOENT or -EINVAL, as in pprofd_write_profile(3). */
int export_query_read(const char *name, unsigned milliseconds, int64_t history_ns,
                      struct profile_query *query);
/* Fills an empty buffer. Finding names can take a minute. */
int export_render(const struct web_module *module, const struct profile_service *service,
                  const struct snapshot *snapshot, struct buffer *bytes);
