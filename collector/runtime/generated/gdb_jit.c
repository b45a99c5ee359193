/* Runtimes free an entry and get the same memory for the next, so an object is known by its address
 * together with some of its contents. */
#include "collector/runtime/generated/gdb_jit.h"

#include "collector/runtime/generated/gdb_object.h"

#include <string.h>

enum { END_BYTES = 2048, SLOTS = 2 * GDB_OBJECTS_MAX, KEPT_AFTER_END_NS = 1000 * 1000 * 1000 };

struct object {
    uint64_t key;
    int64_t ended_ns; /* 0 while it is listed */
    uint32_t owner;
    bool listed;
};

static size_t object_count(const struct gdb_jit *jit)
{
    return BUFFER_COUNT(&jit->objects, struct object);
}

/* The slot that holds a listed object's index plus one, or the empty one where it would go. */
static uint32_t *slot_of(const struct gdb_jit *jit, uint64_t key)
{
    const struct object *const objects = jit->objects.data;
    for (uint64_t i = key;; i++) {
        uint32_t *const slot = jit->slots + i % SLOTS;
        if (*slot == 0 || objects[*slot - 1].key == key)
            return slot;
    }
}

/* Section headers, which hold the code's addresses, are at one end or the other. 0 on failure. */
static uint64_t read_key(const struct gdb_jit *jit, const struct gdb_entry *entry)
{
    uint8_t ends[2 * END_BYTES];
    const size_t head = MINIMUM(entry->object_size, (uint64_t)END_BYTES);
    const size_t tail = MINIMUM(entry->object_size - head, (uint64_t)END_BYTES);
    if (head == 0 || !jit->read(jit->context, entry->object, ends, head) ||
        (tail > 0 &&
         !jit->read(jit->context, entry->object + entry->object_size - tail, ends + head, tail)))
        return 0;
    return (hash_bytes(ends, head + tail) ^ hash_word(entry->object + entry->object_size)) | 1;
}

/* Returns whether the object was new, and has been added. */
static bool meet(struct gdb_jit *jit, const struct gdb_entry *entry, struct time_span changed)
{
    const uint64_t key = entry->object_size <= GDB_OBJECT_BYTES_MAX ? read_key(jit, entry) : 0;
    if (!jit->slots)
        jit->slots = pages_allocate(SLOTS * sizeof *jit->slots);
    if (key == 0 || !jit->slots)
        return false;
    uint32_t *const slot = slot_of(jit, key);
    if (*slot != 0) {
        ((struct object *)jit->objects.data)[*slot - 1].listed = true;
        return false;
    }
    /* An object that was rewritten while we copied it will be met again. */
    CLEANUP(buffer_free) struct buffer copy = {0};
    const struct object object = {.key = key, .owner = ++jit->last_owner, .listed = true};
    if (object_count(jit) == GDB_OBJECTS_MAX || !buffer_extend(&copy, entry->object_size) ||
        !jit->read(jit->context, entry->object, copy.data, copy.size) ||
        read_key(jit, entry) != key || buffer_append(&jit->objects, &object, sizeof object) < 0)
        return false;
    *slot = (uint32_t)object_count(jit);
    gdb_object_add(jit, &copy, entry->object, object.owner, changed);
    return true;
}

/* Returns whether it reached the end of the list. A freed entry may lead anywhere, or in a circle,
 * which is noticed by remembering the entry at each power of two. */
static bool walk_list(struct gdb_jit *jit, uint64_t address, bool only_new,
                      struct time_span changed)
{
    struct gdb_descriptor descriptor;
    if (!jit->read(jit->context, address, &descriptor, sizeof descriptor) ||
        descriptor.version != 1)
        return true;
    struct gdb_entry entry = {.next = descriptor.first_entry};
    uint64_t remembered = 0;
    for (uint32_t count = 1; entry.next != 0; count++) {
        if (count > GDB_OBJECTS_MAX || entry.next == remembered)
            return false;
        if ((count & (count - 1)) == 0)
            remembered = entry.next;
        if (!jit->read(jit->context, entry.next, &entry, sizeof entry))
            return false;
        if (!meet(jit, &entry, changed) && only_new)
            return false;
    }
    return true;
}

/* Ends the names of the objects that were not met. Returns whether there were any. */
static bool end_unlisted(struct gdb_jit *jit, int64_t now_ns)
{
    struct object *const objects = jit->objects.data;
    CLEANUP(buffer_free) struct buffer owners = {0};
    for (size_t i = 0; i < object_count(jit); i++)
        if (!objects[i].listed && objects[i].ended_ns == 0 &&
            buffer_append(&owners, &objects[i].owner, sizeof objects[i].owner) == 0)
            objects[i].ended_ns = now_ns;
    if (owners.size == 0)
        return false;
    code_map_end(jit->names, owners.data, BUFFER_COUNT(&owners, uint32_t), now_ns);
    return true;
}

/* Tables outlast their objects a little, for the samples that are still on their way. */
static void sweep(struct gdb_jit *jit, bool saw_all, int64_t now_ns)
{
    const bool any_ended = saw_all && end_unlisted(jit, now_ns);
    struct object *const objects = jit->objects.data;
    CLEANUP(buffer_free) struct buffer expired = {0};
    size_t kept = 0;
    for (size_t i = 0; i < object_count(jit); i++) {
        const uint64_t owner = gdb_object_table_owner(objects[i].owner);
        objects[i].listed = false;
        if (objects[i].ended_ns == 0 || now_ns - objects[i].ended_ns <= KEPT_AFTER_END_NS ||
            buffer_append(&expired, &owner, sizeof owner) < 0)
            objects[kept++] = objects[i];
    }
    loose_tables_remove(jit->tables, expired.data, BUFFER_COUNT(&expired, uint64_t));
    if (!any_ended && kept == object_count(jit))
        return;
    jit->objects.size = kept * sizeof *objects;
    memset(jit->slots, 0, SLOTS * sizeof *jit->slots);
    for (size_t i = 0; i < kept; i++)
        if (objects[i].ended_ns == 0)
            *slot_of(jit, objects[i].key) = (uint32_t)i + 1;
}

void gdb_jit_follow(struct gdb_jit *jit, const uint64_t *descriptors, size_t count,
                    struct time_span changed)
{
    bool saw_all = true;
    for (size_t i = 0; i < count; i++)
        saw_all &= walk_list(jit, descriptors[i], false, changed);
    sweep(jit, saw_all, changed.latest_ns);
}

void gdb_jit_take_new(struct gdb_jit *jit, const uint64_t *descriptors, size_t count,
                      struct time_span changed)
{
    for (size_t i = 0; i < count; i++)
        walk_list(jit, descriptors[i], true, changed);
}

void gdb_jit_end_all(struct gdb_jit *jit, int64_t now_ns)
{
    for (size_t i = 0; i < object_count(jit); i++)
        ((struct object *)jit->objects.data)[i].listed = false;
    end_unlisted(jit, now_ns);
}

void gdb_jit_free(struct gdb_jit *jit)
{
    buffer_free(&jit->objects);
    pages_free(jit->slots, SLOTS * sizeof *jit->slots);
    jit->slots = NULL;
}
