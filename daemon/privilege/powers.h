/* Root's user id and any capabilities. */
#pragma once

#include "collector/base/common.h"

bool powers_are_held(void);
/* For good. Root becomes the user and group `id`, where it can. Call it before starting any thread.
 */
int powers_give_up(uid_t id);
