/* Splits a query at each ampersand. */
#include "tests/unit/support/parameter_list.h"

#include <string.h>

void parameter_list_split(struct parameter_list *list, const char *text, size_t size)
{
    *list =
        (struct parameter_list){.size = size < sizeof list->text ? size : sizeof list->text - 1};
    for (size_t i = 0; i < list->size; i++)
        list->text[i] = text[i] == '&' ? '\0' : text[i];
}

const char *parameter_list_find(const void *context, const char *name)
{
    const struct parameter_list *const list = context;
    const size_t size = strlen(name);
    for (const char *at = list->text; at < list->text + list->size; at += strlen(at) + 1)
        if (strncmp(at, name, size) == 0 && at[size] == '=')
            return at + size + 1;
    return NULL;
}
