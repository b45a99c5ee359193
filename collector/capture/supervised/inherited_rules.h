/* A supervised child gets a new, empty channel, and may not read its parent's. So a parent to which
 * the gatherer teaches its children's rules keeps a private copy of them, which fork passes on.
 * The functions are called with the library's lock held. */
#pragma once

#include "collector/capture/registry.h"

/* Brings a bounded part of the copy up to date. */
void inherited_rules_before_fork(const struct registry *registry);
/* In the child, once it has its channel. */
void inherited_rules_after_fork(struct registry *registry);
/* For a new channel that no prepared fork has led to, whose counts begin again. */
void inherited_rules_forget(struct registry *registry);
