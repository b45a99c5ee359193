/* The thread dump. A sleeping thread is read from outside; one that is awake shows its next CPU
 * sample, so the sampler must be running. */
#pragma once

#include "collector/sample/source.h"
#include "daemon/attach/sampler.h"

enum { ROLL_CALL_HZ_MIN = 100 };

void roll_call(struct sampler *sampler, const struct flush *flush);
