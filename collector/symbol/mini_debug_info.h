/* The symbols that Fedora and others embed, compressed, in a stripped file. */
#pragma once

#include "collector/symbol/image.h"

/* -ENOENT if the image has none. */
int mini_debug_info_open(struct image *mini, const struct image *image, struct budget *budget);
