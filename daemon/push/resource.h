/* What pushed profiles say of where they come from. */
#pragma once

#include "collector/base/settings.h"
#include "daemon/push/pairs.h"
#include "daemon/push/report.h"

/* Fills an empty list with the service's name, the host's, and OTEL_RESOURCE_ATTRIBUTES. */
int resource_read(struct pairs *resource, const struct settings *settings,
                  struct reporter *reporter);
