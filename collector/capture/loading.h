/* Keeping the gatherer in step with the libraries that come and go. `may_wait` is false on a thread
 * that must make no system call. */
#pragma once

#include "collector/base/common.h"

void loading_after_load(bool may_wait);
void loading_before_unload(bool may_wait);
void loading_after_unload(bool may_wait);
