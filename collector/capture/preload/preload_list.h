/* Rewriting our entries in a child's LD_PRELOAD. The host's own entries stay as they are. Like
 * children.h, it allocates nothing and leaves errno alone. */
#pragma once

#include "collector/base/preload_form.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"
/* Entries that were kept from one program, and are given back to those that it starts. */
#define WITHHELD_VARIABLE "PPROFD_WITHHELD"

struct preload_choice {
    enum preload_form form;
    bool privileged; /* the program is setuid, or the like */
};

/* For the two variables, each as NAME=VALUE. */
struct preload_entries {
    char *preload;
    char *withheld;
};

/* `directory` holds our libraries, and ends in a slash. Once, from the constructor. */
void preload_list_set_directory(const char *directory, size_t length);
const char *preload_list_directory(void);
/* Whether LD_PRELOAD cannot hold that directory's name, so that the libraries must be found through
 * LD_LIBRARY_PATH, which a privileged program ignores. */
bool preload_list_needs_search(void);
/* The bytes that each of the entries may need; 0 if the list has nothing of ours. */
size_t preload_list_room(char *const environment[]);
/* Returns whether the entries differ from those in the environment. A library that the child could
 * not open is left out, whatever the choice. */
bool preload_list_rewrite(char *const environment[], struct preload_choice choice,
                          const struct preload_entries *entries);
