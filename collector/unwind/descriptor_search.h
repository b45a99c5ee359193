/* A mapped file that has no path, such as a memfd, among the descriptors of its process. */
#pragma once

#include "collector/unwind/address_space.h"

/* A new descriptor for the mapping's file, or -1 if the process does not have it open. */
int descriptor_search(const struct address_space *space, const struct mapping *mapping);
