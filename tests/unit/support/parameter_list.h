/* "a=1&b=2", already decoded, as a source of parameters for query_parse. */
#pragma once

#include <stddef.h>

struct parameter_list {
    char text[1024]; /* each parameter ends with NUL; what does not fit is left out */
    size_t size;
};

void parameter_list_split(struct parameter_list *list, const char *text, size_t size);
const char *parameter_list_find(const void *list, const char *name);
