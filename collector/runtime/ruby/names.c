/* The names are those of Ruby 3.4's backtraces: "Set#add", "block (2 levels) in File.open". */
#include "collector/runtime/ruby/names.h"

#include "collector/runtime/ruby/code.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { WORD = sizeof(uint64_t), NESTING_MAX = 256, PART_BYTES = 236 };

struct method {
    uint64_t owner;
    uint64_t iseq; /* 0 unless it is written in Ruby */
    uint64_t id;
    uint64_t fingerprint;
};

static bool read_method(struct ruby_reader reader, uint64_t address, struct method *method)
{
    uint64_t entry[RUBY_METHOD_BYTES / WORD], definition[RUBY_DEFINITION_BYTES / WORD];
    if (ruby_is_garbage(reader, address) || !ruby_read(reader, address, entry, sizeof entry) ||
        !ruby_is_internal(entry, RUBY_INTERNAL_METHOD) ||
        !ruby_read(reader, member_64(entry, RUBY_METHOD_DEFINITION), definition, sizeof definition))
        return false;
    const bool is_ruby = (definition[0] & RUBY_DEFINED_MASK) == RUBY_DEFINED_IN_RUBY;
    method->owner = member_64(entry, RUBY_METHOD_OWNER);
    method->iseq = is_ruby ? member_64(definition, RUBY_DEFINITION_ISEQ) : 0;
    method->id = member_64(definition, RUBY_DEFINITION_NAME);
    method->fingerprint = ruby_method_fingerprint(method->owner, definition);
    return !is_ruby || method->iseq != 0;
}

/* Goes out to the method, class body or file that some code is in, counting the blocks. */
static bool find_outermost(struct ruby_reader reader, uint64_t *iseq, struct ruby_body *body,
                           int *levels)
{
    for (int i = 0; i < NESTING_MAX; i++) {
        const uint64_t parent = member_64(body, reader.layout->body.parent);
        if (parent == 0 || member_64(body, reader.layout->body.local) == *iseq ||
            member_32(body, RUBY_BODY_TYPE) == RUBY_CODE_MAIN)
            return true;
        *levels += member_32(body, RUBY_BODY_TYPE) == RUBY_CODE_BLOCK;
        *iseq = parent;
        if (!ruby_read_body(reader, parent, body))
            break;
    }
    return false;
}

static bool write_name(const struct ruby_names *names, int levels, uint64_t owner, const char *name,
                       struct pprofd_frame_info *info)
{
    char block[40] = "", prefix[PART_BYTES] = "";
    if (owner != 0 && names->classes->is_checked &&
        !ruby_read_owner(names->reader, names->classes, owner, prefix, sizeof prefix))
        return false;
    if (levels > 0)
        (void)snprintf(block, sizeof block, levels > 1 ? "block (%d levels) in " : "block in ",
                       levels);
    (void)snprintf(info->name, sizeof info->name, "%s%s%s", block, prefix, name);
    return true;
}

static bool describe_live(const struct ruby_names *names, const struct pprofd_frame *frame,
                          struct pprofd_frame_info *info)
{
    const struct ruby_reader reader = names->reader;
    struct ruby_place place = ruby_frame_to_place(frame);
    struct method method = {0};
    struct ruby_body body;
    char name[PART_BYTES];
    if ((place.method != 0 && !read_method(reader, place.method, &method)) ||
        (place.iseq != 0 && ruby_is_garbage(reader, place.iseq)))
        return false;
    uint64_t iseq = place.iseq != 0 ? place.iseq : method.iseq;
    if (iseq != 0 && !ruby_read_body(reader, iseq, &body))
        return false;
    place.fingerprint =
        method.fingerprint + (place.iseq != 0 ? ruby_code_fingerprint(reader, &body) : 0);
    const struct pprofd_frame now = ruby_place_to_frame(place);
    if (now.id != frame->id || now.detail != frame->detail)
        return false;
    /* A method in C has no instructions, so a place among some belongs to an earlier method. */
    if (iseq == 0)
        return place.method != 0 && place.pc_words == 0 &&
               ruby_read_symbol(reader, names->globals, method.id, name, sizeof name) >= 0 &&
               write_name(names, 0, method.owner, name, info);
    int levels = 0;
    info->line = ruby_read_line(reader, &body, place.pc_words);
    return ruby_read_path(reader, &body, info->file, sizeof info->file) >= 0 && info->file[0] &&
           find_outermost(reader, &iseq, &body, &levels) &&
           ruby_read_string(reader, member_64(&body, RUBY_BODY_LABEL), name, sizeof name) >= 0 &&
           write_name(names, levels, iseq == method.iseq ? method.owner : 0, name, info);
}

/* A collection between two reads may have put another object where a pointer led. The next reading
 * then fails, or differs. */
static bool describe_steadily(const struct ruby_names *names, const struct pprofd_frame *frame,
                              struct pprofd_frame_info *info)
{
    struct pprofd_frame_info again = {0};
    return describe_live(names, frame, info) && describe_live(names, frame, &again) &&
           strcmp(info->name, again.name) == 0 && strcmp(info->file, again.file) == 0 &&
           info->line == again.line;
}

int ruby_describe(const struct ruby_names *names, const struct pprofd_frame *frame,
                  struct pprofd_frame_info *info)
{
    if (describe_steadily(names, frame, info))
        return 0;
    union frame_note note;
    if (!names->notes || !note_find(names->notes, frame, &note))
        return -ESTALE;
    memcpy(info->name, note.name, sizeof note.name);
    memcpy(info->file, note.file, sizeof note.file);
    info->line = note.line;
    return 0;
}
