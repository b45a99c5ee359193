/* What pprofd-download gives up before it talks to any server. */
#pragma once

#include "collector/base/common.h"

/* Makes the cache's folder if it is missing. The process then has no capabilities and can gain
 * none. If it was root, it has a user id that owns nothing, and uses files as the folder's owner.
 * Where the kernel has Landlock, it can write only in that folder, and execute nothing. Call it
 * before starting any thread. */
int confine_to_cache(const char *folder, struct reason *why);
