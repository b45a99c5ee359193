/* A function here reads the production of D's ABI that it is named after, and writes it as in the
 * source. */
#include "collector/symbol/d_name.h"

#include "collector/base/common.h"

#include <stdio.h>
#include <string.h>

enum { LENGTH_MAX = SYMBOL_NAME_MAX - sizeof "...", DEPTH_MAX = 256, STEPS_MAX = 1 << 16 };

struct reader {
    const char *start;
    const char *at;
    bool failed;
    bool silent;
    unsigned depth;
    unsigned steps;
    char *text;
    size_t length;
};

typedef void production(struct reader *reader);

static production type, qualified_name, mangled_name, value;

static void fail(struct reader *reader)
{
    reader->failed = true;
    reader->at = "";
}

static void write_bytes(struct reader *reader, const char *bytes, size_t size)
{
    size = reader->silent ? 0 : MINIMUM(size, LENGTH_MAX - reader->length);
    memcpy(reader->text + reader->length, bytes, size);
    reader->length += size;
}

static void write_text(struct reader *reader, const char *text)
{
    write_bytes(reader, text, strlen(text));
}

static bool is_among(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool skip_if(struct reader *reader, const char *code)
{
    const bool found = strncmp(reader->at, code, strlen(code)) == 0;
    reader->at += found ? strlen(code) : 0;
    return found;
}

static void copy_digits(struct reader *reader)
{
    const size_t count = strspn(reader->at, "0123456789");
    write_bytes(reader, reader->at, count);
    reader->at += count;
    if (count == 0)
        fail(reader);
}

/* Of things that follow, each of which takes a byte at least. */
static size_t read_count(struct reader *reader)
{
    char *end = NULL;
    const unsigned long count = is_digit(*reader->at) ? strtoul(reader->at, &end, 10) : 0;
    if (!end || strnlen(end, count) < count) {
        fail(reader);
        return 0;
    }
    reader->at = end;
    return count;
}

/* For the Q at `at`: returns what it refers to, or null, and sets where it ends. */
static const char *reference_target(const struct reader *reader, const char **end)
{
    const size_t distance_max = (size_t)(reader->at - reader->start);
    size_t distance = 0;
    const char *at = reader->at + 1;
    for (; *at >= 'A' && *at <= 'Z' && distance <= distance_max; at++)
        distance = distance * 26 + (size_t)(*at - 'A');
    if (*at < 'a' || *at > 'z')
        return NULL;
    distance = distance * 26 + (size_t)(*at - 'a');
    *end = at + 1;
    return distance > 0 && distance <= distance_max ? reader->at - distance : NULL;
}

// NOLINTBEGIN(misc-no-recursion): every cycle passes through `nested`, which bounds the depth.
static void nested(struct reader *reader, production *read)
{
    if (++reader->depth > DEPTH_MAX || ++reader->steps > STEPS_MAX)
        fail(reader);
    else
        read(reader);
    reader->depth--;
}

static void silently(struct reader *reader, production *read)
{
    const bool was_silent = reader->silent;
    reader->silent = true;
    nested(reader, read);
    reader->silent = was_silent;
}

static void follow_reference(struct reader *reader, production *read)
{
    const char *end = NULL;
    reader->at = reference_target(reader, &end);
    if (!reader->at) {
        fail(reader);
        return;
    }
    if (!reader->silent && reader->length < LENGTH_MAX)
        nested(reader, read);
    if (!reader->failed)
        reader->at = end;
}

static void modifiers(struct reader *reader)
{
    while (skip_if(reader, "x") || skip_if(reader, "y") || skip_if(reader, "O") ||
           skip_if(reader, "Ng"))
        continue;
}

static bool at_function(const struct reader *reader)
{
    return is_among(*reader->at, "FUWRY");
}

/* From the calling convention up to the type that is returned. */
static void parameters(struct reader *reader)
{
    static const char *const classes[][2] = {{"M", "scope "}, {"Nk", "return "}, {"M", "scope "},
                                             {"I", "in "},    {"J", "out "},     {"K", "ref "},
                                             {"L", "lazy "}};
    if (!at_function(reader)) {
        fail(reader);
        return;
    }
    for (reader->at++; *reader->at == 'N' && is_among(reader->at[1], "abcdefijlm");)
        reader->at += 2;
    write_text(reader, "(");
    for (bool first = true; !reader->failed && !is_among(*reader->at, "XYZ"); first = false) {
        write_text(reader, first ? "" : ", ");
        for (size_t i = 0; i < COUNT_OF(classes); i++)
            write_text(reader, skip_if(reader, classes[i][0]) ? classes[i][1] : "");
        nested(reader, type);
    }
    write_text(reader, skip_if(reader, "X") || skip_if(reader, "Y") || !skip_if(reader, "Z")
                           ? "...)"
                           : ")");
}

/* The mangling has what is read first after what is read second. */
static void swapped(struct reader *reader, production *second, const char *between)
{
    const char *const start = reader->at;
    silently(reader, second);
    nested(reader, type);
    const char *const end = reader->at;
    if (reader->failed || reader->silent)
        return;
    write_text(reader, between);
    reader->at = start;
    nested(reader, second);
    reader->at = reader->failed ? "" : end;
}

static void delegate_type(struct reader *reader)
{
    modifiers(reader);
    if (*reader->at == 'Q')
        follow_reference(reader, delegate_type);
    else
        swapped(reader, parameters, " delegate");
}

static bool basic_type(struct reader *reader)
{
    static const char *const types[][2] = {
        {"a", "char"},   {"b", "bool"},         {"c", "creal"},  {"d", "double"},
        {"e", "real"},   {"f", "float"},        {"g", "byte"},   {"h", "ubyte"},
        {"i", "int"},    {"j", "ireal"},        {"k", "uint"},   {"l", "long"},
        {"m", "ulong"},  {"n", "typeof(null)"}, {"o", "ifloat"}, {"p", "idouble"},
        {"q", "cfloat"}, {"r", "cdouble"},      {"s", "short"},  {"t", "ushort"},
        {"u", "wchar"},  {"v", "void"},         {"w", "dchar"},  {"zi", "cent"},
        {"zk", "ucent"}, {"Nn", "noreturn"}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (skip_if(reader, types[i][0])) {
            write_text(reader, types[i][1]);
            return true;
        }
    }
    return false;
}

static bool wrapped_type(struct reader *reader)
{
    static const char *const wrappers[][3] = {
        {"x", "const(", ")"},  {"y", "immutable(", ")"}, {"O", "shared(", ")"},
        {"Ng", "inout(", ")"}, {"Nh", "__vector(", ")"}, {"A", "", "[]"},
        {"P", "", "*"}};
    for (size_t i = 0; i < COUNT_OF(wrappers); i++) {
        if (skip_if(reader, wrappers[i][0])) {
            const bool is_function = at_function(reader);
            write_text(reader, wrappers[i][1]);
            nested(reader, type);
            write_text(reader, is_function && wrappers[i][0][0] == 'P' ? "" : wrappers[i][2]);
            return true;
        }
    }
    return false;
}

static void list(struct reader *reader, size_t count, production *read)
{
    for (size_t i = 0; i < count && !reader->failed; i++) {
        write_text(reader, i > 0 ? ", " : "");
        nested(reader, read);
    }
}

static void type(struct reader *reader)
{
    if (*reader->at == 'Q') {
        follow_reference(reader, type);
    } else if (is_among(*reader->at, "ICSET")) {
        reader->at++;
        nested(reader, qualified_name);
    } else if (at_function(reader)) {
        swapped(reader, parameters, " function");
    } else if (skip_if(reader, "D")) {
        delegate_type(reader);
    } else if (is_among(*reader->at, "GH")) {
        production *const index = *reader->at++ == 'G' ? copy_digits : type;
        swapped(reader, index, "[");
        write_text(reader, "]");
    } else if (skip_if(reader, "B")) {
        write_text(reader, "Tuple!(");
        list(reader, read_count(reader), type);
        write_text(reader, ")");
    } else if (!basic_type(reader) && !wrapped_type(reader)) {
        fail(reader);
    }
}

static void string_value(struct reader *reader)
{
    const size_t count = read_count(reader);
    if (!skip_if(reader, "_") || strspn(reader->at, "0123456789abcdefABCDEF") < 2 * count) {
        fail(reader);
        return;
    }
    write_text(reader, "\"");
    for (size_t i = 0; i < count; i++, reader->at += 2) {
        const long code = strtol((char[]){reader->at[0], reader->at[1], '\0'}, NULL, 16);
        char letter[sizeof "\\x00"];
        (void)snprintf(letter, sizeof letter, code >= ' ' && code <= '~' ? "%c" : "\\x%02x",
                       (uint8_t)code);
        write_text(reader, letter);
    }
    write_text(reader, "\"");
}

static void real_value(struct reader *reader)
{
    if (skip_if(reader, "NAN") || skip_if(reader, "INF") || skip_if(reader, "NINF")) {
        write_text(reader, reader->at[-1] == 'N' ? "NaN" : "Inf");
        return;
    }
    write_text(reader, skip_if(reader, "N") ? "-0x" : "0x");
    const size_t count = strspn(reader->at, "0123456789ABCDEF");
    write_bytes(reader, reader->at, MINIMUM(count, (size_t)1));
    write_text(reader, ".");
    write_bytes(reader, reader->at + (count > 0), count - (count > 0));
    reader->at += count;
    if (!skip_if(reader, "P"))
        fail(reader);
    write_text(reader, skip_if(reader, "N") ? "p-" : "p");
    copy_digits(reader);
}

static void value(struct reader *reader)
{
    if (skip_if(reader, "n")) {
        write_text(reader, "null");
    } else if (skip_if(reader, "a") || skip_if(reader, "w") || skip_if(reader, "d")) {
        string_value(reader);
    } else if (skip_if(reader, "e")) {
        real_value(reader);
    } else if (skip_if(reader, "c")) {
        real_value(reader);
        write_text(reader, skip_if(reader, "c") ? "+" : "");
        real_value(reader);
        write_text(reader, "i");
    } else if (skip_if(reader, "A") || skip_if(reader, "S")) {
        write_text(reader, "[");
        list(reader, read_count(reader), value);
        write_text(reader, "]");
    } else if (skip_if(reader, "f")) {
        mangled_name(reader);
    } else {
        write_text(reader, !skip_if(reader, "i") && skip_if(reader, "N") ? "-" : "");
        copy_digits(reader);
    }
}

static void typed_value(struct reader *reader)
{
    const char kind = *reader->at;
    silently(reader, type);
    if (kind == 'b' && (skip_if(reader, "i0") || skip_if(reader, "i1"))) {
        write_text(reader, reader->at[-1] == '1' ? "true" : "false");
    } else if (kind == 'H' && skip_if(reader, "A")) {
        write_text(reader, "[");
        list(reader, 2 * read_count(reader), value);
        write_text(reader, "]");
    } else {
        const bool is_number = is_among(*reader->at, "iN0123456789");
        value(reader);
        write_text(reader, is_number && is_among(kind, "htkm") ? "u" : "");
        write_text(reader, is_number && is_among(kind, "lm") ? "L" : "");
    }
}

static void identifier(struct reader *reader)
{
    static const char *const special[][2] = {
        {"6__ctor", "this"}, {"6__dtor", "~this"}, {"10__postblit", "this(this)"}};
    if (*reader->at == 'Q') {
        follow_reference(reader, identifier);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(special); i++) {
        if (skip_if(reader, special[i][0])) {
            write_text(reader, special[i][1]);
            return;
        }
    }
    const size_t size = read_count(reader);
    write_bytes(reader, reader->at, size);
    reader->at += size;
}

static void template_instance(struct reader *reader)
{
    identifier(reader);
    write_text(reader, "!(");
    for (bool first = true; !reader->failed && !skip_if(reader, "Z"); first = false) {
        write_text(reader, first ? "" : ", ");
        skip_if(reader, "H");
        if (skip_if(reader, "T"))
            nested(reader, type);
        else if (skip_if(reader, "V"))
            nested(reader, typed_value);
        else if (skip_if(reader, "S"))
            nested(reader,
                   *reader->at == '_' && reader->at[1] == 'D' ? mangled_name : qualified_name);
        else if (skip_if(reader, "X"))
            identifier(reader);
        else
            fail(reader);
    }
    write_text(reader, ")");
}

static bool at_symbol_name(const struct reader *reader)
{
    const char *end;
    const char *const first = *reader->at == 'Q' ? reference_target(reader, &end) : reader->at;
    return first && (is_digit(*first) || strncmp(reader->at, "__T", 3) == 0 ||
                     strncmp(reader->at, "__U", 3) == 0);
}

static void member_parameters(struct reader *reader)
{
    if (skip_if(reader, "M"))
        modifiers(reader);
    parameters(reader);
}

/* A function that encloses the next name has its parameters here. The same letters can also begin
 * whatever follows the whole name. */
static void skip_enclosing_parameters(struct reader *reader)
{
    const char *const start = reader->at;
    if (*start != 'M' && !at_function(reader))
        return;
    silently(reader, member_parameters);
    if (reader->failed || !at_symbol_name(reader)) {
        reader->failed = false;
        reader->at = start;
    }
}

static void qualified_name(struct reader *reader)
{
    const char *separator = "";
    do {
        if (skip_if(reader, "0")) /* an anonymous scope */
            continue;
        write_text(reader, separator);
        separator = ".";
        if (skip_if(reader, "__T") || skip_if(reader, "__U"))
            nested(reader, template_instance);
        else
            identifier(reader);
        skip_enclosing_parameters(reader);
    } while (at_symbol_name(reader));
}

static void mangled_name(struct reader *reader)
{
    if (!skip_if(reader, "_D"))
        fail(reader);
    nested(reader, qualified_name);
    if (skip_if(reader, "M"))
        modifiers(reader);
    /* Only an argument can be a variable. C's `_D3Draw` would read as one. */
    if (reader->depth == 0 && !at_function(reader) && *reader->at != 'Q')
        fail(reader);
    if (!skip_if(reader, "Z"))
        silently(reader, type);
}
// NOLINTEND(misc-no-recursion)

bool d_name(const char *mangled, char name[SYMBOL_NAME_MAX])
{
    struct reader reader = {.start = mangled, .at = mangled, .text = name};
    if (skip_if(&reader, "_Dmain")) {
        write_text(&reader, "D main");
    } else if (skip_if(&reader, "_DTi") || skip_if(&reader, "_DThn")) {
        /* GDC's thunks have the function's whole name after their offset, and LDC's all but _D. */
        silently(&reader, copy_digits);
        write_text(&reader, "thunk for ");
        if (!skip_if(&reader, "_D") && !skip_if(&reader, "_"))
            return false;
        nested(&reader, qualified_name);
        reader.at += strlen(reader.at);
    } else {
        mangled_name(&reader);
    }
    (void)snprintf(name + reader.length, sizeof "...", "%s",
                   reader.length == LENGTH_MAX ? "..." : "");
    return !reader.failed && !*reader.at && reader.length > 0;
}
