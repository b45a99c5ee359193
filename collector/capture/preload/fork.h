#pragma once

/* Registers the atfork handlers. Once, as early as can be. */
void fork_watch(void);
