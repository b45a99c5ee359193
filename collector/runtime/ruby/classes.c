#include "collector/runtime/ruby/classes.h"

#include <stdio.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    VARIABLES_MAX = 4096,
    VM_BYTES_SEARCHED = 1024,
    NAME_BYTES_MAX = 256,
};

struct table_entry {
    uint64_t hash;
    uint64_t key;
    uint64_t value;
};

/* Calls `visit` for each of a class's variables, until that returns true. False if they cannot be
 * read. */
typedef bool variable_visitor(void *context, uint64_t id, uint64_t value);

static bool visit_table(struct ruby_reader reader, uint64_t class, variable_visitor *visit,
                        void *context)
{
    const uint64_t extension = ruby_read_word(reader, class + RUBY_CLASS_EXTENSION);
    uint64_t table, words[RUBY_TABLE_ENTRIES / WORD + 1] = {0};
    if (!ruby_read(reader, extension + RUBY_EXTENSION_VARIABLES, &table, sizeof table) ||
        (table != 0 && !ruby_read(reader, table, words, sizeof words)))
        return false;
    for (uint64_t i = 0; i < MINIMUM(member_64(words, RUBY_TABLE_BOUND), VARIABLES_MAX); i++) {
        struct table_entry entry;
        if (!ruby_read(reader, member_64(words, RUBY_TABLE_ENTRIES) + i * sizeof entry, &entry,
                       sizeof entry))
            return false;
        const bool is_deleted = entry.hash == UINT64_MAX;
        if (!is_deleted && visit(context, entry.key, entry.value))
            break;
    }
    return true;
}

/* The high half of the flags is the shape. Each adds a variable to its parent's, or none. */
static bool visit_shapes(struct ruby_reader reader, uint64_t shapes, uint64_t class,
                         variable_visitor *visit, void *context)
{
    uint64_t object[RUBY_OBJECT_BYTES / WORD], shape[RUBY_SHAPE_BYTES / WORD];
    if (!ruby_read(reader, class, object, sizeof object))
        return false;
    uint64_t number = object[0] >> 32;
    for (int i = 0; i < VARIABLES_MAX; i++, number = member_32(shape, RUBY_SHAPE_PARENT)) {
        if (!ruby_read(reader, shapes + number * sizeof shape, shape, sizeof shape))
            return false;
        const uint64_t count = member_32(shape, RUBY_SHAPE_COUNT);
        const uint64_t slot = member_64(object, RUBY_CLASS_VARIABLES) + (count - 1) * WORD;
        if (count == 0 ||
            visit(context, member_64(shape, RUBY_SHAPE_NAME), ruby_read_word(reader, slot)))
            return true;
        if (member_32(shape, RUBY_SHAPE_PARENT) >= number)
            return false;
    }
    return true;
}

static bool visit_variables(struct ruby_reader reader, const struct ruby_classes *classes,
                            uint64_t class, variable_visitor *visit, void *context)
{
    return reader.layout->classes.style == RUBY_NAME_IN_TABLE
               ? visit_table(reader, class, visit, context)
               : visit_shapes(reader, classes->shapes, class, visit, context);
}

struct variable {
    uint64_t id;
    uint64_t value;
};

static bool match_id(void *context, uint64_t id, uint64_t value)
{
    struct variable *const variable = context;
    if (id == variable->id)
        variable->value = value;
    return id == variable->id;
}

/* `*value` is 0 if the class has none. */
static bool read_hidden(struct ruby_reader reader, const struct ruby_classes *classes,
                        uint64_t class, uint64_t id, size_t offset, uint64_t *value)
{
    if (reader.layout->classes.style == RUBY_NAME_IN_CLASS)
        return ruby_read(reader, class + offset, value, sizeof *value);
    struct variable variable = {id, 0};
    const bool is_read = visit_variables(reader, classes, class, match_id, &variable);
    *value = variable.value;
    return is_read;
}

static bool is_module(uint64_t flags)
{
    const uint64_t type = flags & RUBY_TYPE_MASK;
    return type == RUBY_TYPE_CLASS || type == RUBY_TYPE_MODULE;
}

static bool is_singleton(const struct ruby_layout *layout, uint64_t flags)
{
    return (flags & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS &&
           flags >> layout->classes.singleton_bit & 1;
}

/* A class within one that has no name is called "#<Class:0x…>::Inner" meanwhile. */
bool ruby_read_owner(struct ruby_reader reader, const struct ruby_classes *classes, uint64_t owner,
                     char *text, size_t size)
{
    const struct ruby_layout *const layout = reader.layout;
    uint64_t flags = ruby_read_word(reader, owner), string = 0;
    const bool is_of_object = is_singleton(layout, flags);
    char name[NAME_BYTES_MAX];
    text[0] = '\0';
    if (!is_module(flags))
        return false;
    if (is_of_object && (!read_hidden(reader, classes, owner, classes->attached_id,
                                      layout->classes.attached, &owner) ||
                         !ruby_read(reader, owner, &flags, sizeof flags)))
        return false;
    if (is_module(flags) &&
        !read_hidden(reader, classes, owner, classes->name_id, layout->classes.name, &string))
        return false;
    if (!ruby_may_be_address(string))
        return true;
    const int status = ruby_read_string(reader, string, name, sizeof name);
    if (status == 0 && name[0] != '#')
        (void)snprintf(text, size, "%s%c", name, is_of_object ? '.' : '#');
    return status >= 0;
}

struct id_search {
    struct ruby_reader reader;
    const struct ruby_globals *globals;
    const char *name;
    uint64_t *id;
};

static bool match_name(void *context, uint64_t id, uint64_t value)
{
    (void)value;
    const struct id_search *const search = context;
    char name[16];
    const bool is_match =
        ruby_read_symbol(search->reader, search->globals, id, name, sizeof name) == 0 &&
        strcmp(name, search->name) == 0;
    if (is_match)
        *search->id = id;
    return is_match;
}

static bool check(struct ruby_reader reader, const struct ruby_globals *globals, uint64_t class,
                  struct ruby_classes *classes)
{
    const uint64_t singleton = ruby_read_word(reader, class + RUBY_OBJECT_CLASS);
    char text[NAME_BYTES_MAX];
    if (reader.layout->classes.style != RUBY_NAME_IN_CLASS) {
        classes->name_id = classes->attached_id = 0;
        visit_variables(reader, classes, class, match_name,
                        &(struct id_search){reader, globals, "__classpath__", &classes->name_id});
        visit_variables(
            reader, classes, singleton, match_name,
            &(struct id_search){reader, globals, "__attached__", &classes->attached_id});
        if (classes->name_id == 0 || classes->attached_id == 0)
            return false;
    }
    classes->is_checked = ruby_read_owner(reader, classes, singleton, text, sizeof text) &&
                          strcmp(text, "RubyVM::InstructionSequence.") == 0;
    return classes->is_checked;
}

/* Where the VM has its shapes depends on the sizes of the C library's types. */
bool ruby_classes_open(struct ruby_reader reader, const struct ruby_globals *globals,
                       uint64_t iseq_class, struct ruby_classes *classes)
{
    if (reader.layout->classes.style != RUBY_NAME_IN_SHAPE)
        return check(reader, globals, iseq_class, classes);
    for (uint64_t offset = 0; offset < VM_BYTES_SEARCHED && !classes->is_checked; offset += WORD) {
        classes->shapes = ruby_read_word(reader, globals->vm + offset);
        if (ruby_may_be_address(classes->shapes))
            check(reader, globals, iseq_class, classes);
    }
    return classes->is_checked;
}
