/* A pprof file does not say what kind of profile it is. Its sample types tell. */
#include "proto/pprof_message.h"

#include <stdio.h>
#include <string.h>

/* For sample types that are not exactly those of a route. */
static const struct {
    const char *type;
    const char *route;
} likenesses[] = {
    {"wall", "wall"},          {"wallclock", "wall"},       {"inuse_space", "heap"},
    {"inuse_objects", "heap"}, {"space", "heap"},           {"objects", "heap"},
    {"alloc_space", "allocs"}, {"alloc_objects", "allocs"}, {"delay", "block"},
};

static struct value_type copy_value_type(const Pprofd__Profile *message,
                                         const Pprofd__ValueType *type,
                                         char names[2][VALUE_NAME_MAX])
{
    (void)snprintf(names[0], VALUE_NAME_MAX, "%s", type ? message->string_table[type->type] : "");
    (void)snprintf(names[1], VALUE_NAME_MAX, "%s", type ? message->string_table[type->unit] : "");
    return (struct value_type){names[0], names[1]};
}

/* As for `go tool pprof`, it is the last unless the file names another. */
static size_t default_column(const Pprofd__Profile *message)
{
    const char *const name = message->string_table[message->default_sample_type];
    for (size_t i = 0; *name && i < message->n_sample_type; i++)
        if (strncmp(message->string_table[message->sample_type[i]->type], name, VALUE_NAME_MAX) ==
            0)
            return i;
    return message->n_sample_type - 1;
}

static bool has_values_of(const struct profile_type *type, const struct profile_type *route)
{
    bool same = type->value_count == route->value_count;
    for (int i = 0; same && i < type->value_count; i++)
        same = strcmp(type->values[i].type, route->values[i].type) == 0 &&
               strcmp(type->values[i].unit, route->values[i].unit) == 0;
    return same;
}

static bool is_about_locks(const struct profile_type *type)
{
    return type->kind == PROFILE_MUTEX || type->kind == PROFILE_BLOCK;
}

static bool ends_with(const char *name, const char *ending)
{
    const size_t size = strnlen(name, VALUE_NAME_MAX);
    return size >= strlen(ending) && strcmp(name + size - strlen(ending), ending) == 0;
}

/* The two have the same sample types, but the stacks of a mutex profile end where a lock is
 * released: in Go's sync.(*Mutex).Unlock, say, or our pthread_mutex_unlock_contended. */
static const struct profile_type *mutex_or_block(const Pprofd__Profile *message)
{
    for (size_t i = 0; i < message->n_function; i++) {
        const char *const name = message->string_table[message->function[i]->name];
        if (ends_with(name, "Unlock") || ends_with(name, "unlock_contended") ||
            strcmp(name, "runtime.unlock") == 0 || ends_with(name, "_LostContendedRuntimeLock"))
            return profile_type_of_kind(PROFILE_MUTEX);
    }
    return profile_type_of_kind(PROFILE_BLOCK);
}

static const struct profile_type *find_route(const Pprofd__Profile *message,
                                             const struct profile_type *type)
{
    const char *const shown = type->values[type->default_value].type;
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++)
        if (profile_types[i].kind != PROFILE_HEAP && has_values_of(type, &profile_types[i]))
            return is_about_locks(&profile_types[i]) ? mutex_or_block(message) : &profile_types[i];
    for (size_t i = 0; i < COUNT_OF(likenesses); i++)
        if (strcmp(shown, likenesses[i].type) == 0)
            return profile_type_named(likenesses[i].route);
    return profile_type_of_kind(strcmp(type->period.type, "wallclock") == 0 ? PROFILE_WALL
                                                                            : PROFILE_CPU);
}

void pprof_message_find_type(const Pprofd__Profile *message, struct pprof_file *file,
                             size_t columns[SAMPLE_VALUES])
{
    struct profile_type *const type = &file->type;
    const size_t shown = default_column(message);
    *type = (struct profile_type){
        .is_from_file = true,
        .value_count = (int)MINIMUM(message->n_sample_type, SAMPLE_VALUES),
        .default_value = (int)MINIMUM(shown, SAMPLE_VALUES - 1),
        .period = copy_value_type(message, message->period_type, file->value_names[SAMPLE_VALUES])};
    for (int i = 0; i < type->value_count; i++) {
        columns[i] = i == type->default_value ? shown : (size_t)i;
        type->values[i] =
            copy_value_type(message, message->sample_type[columns[i]], file->value_names[i]);
    }
    const struct profile_type *const route = find_route(message, type);
    const bool is_exact = has_values_of(type, route);
    type->name = route->name;
    type->description = is_exact ? route->description : "The samples of a pprof file";
    /* The other kinds' values have set places in the text formats. */
    type->kind = is_exact ? route->kind : PROFILE_CPU;
}

bool pprof_file_type_as(const struct pprof_file *file, const struct profile_type *route,
                        struct profile_type *type)
{
    const struct profile_type *const own = &file->type;
    const bool is_own = strcmp(own->name, route->name) == 0;
    const bool is_alike = (own->kind == route->kind && own->kind != PROFILE_CPU) ||
                          (is_about_locks(own) && is_about_locks(route));
    if (!is_own && !is_alike)
        return false;
    *type = *own;
    if (!is_own) {
        type->name = route->name;
        type->description = route->description;
        type->kind = route->kind;
        type->default_value = route->default_value;
    }
    return true;
}
