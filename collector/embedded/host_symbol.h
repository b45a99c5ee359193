/* agent.so binds to the C library before the host, and so does not see the host's replacements. */
#pragma once

/* The definition that the host itself uses. Takes the loader's lock. */
void *host_symbol(const char *name);
