/* The name by which a program was started, which its mappings lack if that was a symbolic link. */
#pragma once

#include "collector/unwind/address_space.h"

/* Leaves `name` as it is, unless the mapping's file is the program and was started through a link
 * of another name. */
void program_name_find(const struct address_space *space, const struct mapping *mapping,
                       char name[MODULE_NAME_MAX]);
