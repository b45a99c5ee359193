/* Keeping the gatherer in step with the libraries that come and go. `may_wait` is false on a thread
 * that must make no system call. */
#pragma once

#include "collector/capture/registry.h"

void loading_after_load(struct registry *registry, bool may_wait);
void loading_before_unload(struct registry *registry, bool may_wait);
void loading_after_unload(struct registry *registry, bool may_wait);
