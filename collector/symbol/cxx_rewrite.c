/* A function here copies the production of the ABI's grammar that it is named after. What cannot be
 * written "spoils" the output, by making it too long. Reading goes on, so that back references stay
 * in step, and the nearest enclosing argument is then replaced. */
#include "collector/symbol/cxx_rewrite.h"

#include "collector/base/common.h"

#include <string.h>

enum {
    LENGTH_MAX = SYMBOL_NAME_MAX - 1,
    SPOILED = LENGTH_MAX + 1,
    RESERVED_BYTES = 512, /* for what follows an argument */
    CANDIDATES_MAX = 1024,
    CANDIDATE_BYTES_MAX = 128 << 10,
    DEPTH_MAX = 256,
};

/* What a back reference can stand for. */
struct candidate {
    uint32_t start;
    uint16_t length; /* or SPOILED */
    bool is_name;    /* the parts of a nested name, without the N and E around them */
};

struct rewriter {
    const char *at; /* at the end of some string, once it has failed */
    bool failed;
    enum cxx_detail detail;
    unsigned depth;
    char *text;
    size_t length;
    size_t candidate_count;
    size_t candidate_bytes;
    struct candidate candidates[CANDIDATES_MAX];
    char candidate_text[CANDIDATE_BYTES_MAX];
};

typedef void production(struct rewriter *rewriter);

static production type, expression, template_argument, template_arguments, encoding, name,
    parameter_declaration;

static void fail(struct rewriter *rewriter)
{
    rewriter->failed = true;
    rewriter->at = "";
}

static void write_bytes(struct rewriter *rewriter, const char *bytes, size_t size)
{
    if (rewriter->length + size <= LENGTH_MAX)
        memcpy(rewriter->text + rewriter->length, bytes, size);
    rewriter->length = MINIMUM(rewriter->length + size, (size_t)SPOILED);
}

static void write_text(struct rewriter *rewriter, const char *text)
{
    write_bytes(rewriter, text, strlen(text));
}

static bool is_among(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool next_is(const struct rewriter *rewriter, const char *code)
{
    return strncmp(rewriter->at, code, strlen(code)) == 0;
}

static bool next_is_pair(const struct rewriter *rewriter, char first, const char *seconds)
{
    return rewriter->at[0] == first && is_among(rewriter->at[1], seconds);
}

static bool skip_if(struct rewriter *rewriter, const char *code)
{
    const bool found = next_is(rewriter, code);
    rewriter->at += found ? strlen(code) : 0;
    return found;
}

static void copy(struct rewriter *rewriter, size_t size)
{
    if (strnlen(rewriter->at, size) < size) {
        fail(rewriter);
        return;
    }
    write_bytes(rewriter, rewriter->at, size);
    rewriter->at += size;
}

static bool copy_if(struct rewriter *rewriter, const char *code)
{
    const bool found = next_is(rewriter, code);
    copy(rewriter, found ? strlen(code) : 0);
    return found;
}

static void expect(struct rewriter *rewriter, const char *code)
{
    if (!copy_if(rewriter, code))
        fail(rewriter);
}

static void copy_any(struct rewriter *rewriter, const char *letters)
{
    copy(rewriter, strspn(rewriter->at, letters));
}

static void digits(struct rewriter *rewriter)
{
    copy_any(rewriter, "0123456789");
}

static void index_and_underscore(struct rewriter *rewriter)
{
    digits(rewriter);
    expect(rewriter, "_");
}

// NOLINTBEGIN(misc-no-recursion): every cycle passes through `nested`, which bounds the depth.
static void nested(struct rewriter *rewriter, production *read)
{
    if (++rewriter->depth > DEPTH_MAX)
        fail(rewriter);
    else
        read(rewriter);
    rewriter->depth--;
}

static void list_until(struct rewriter *rewriter, production *read, const char *end)
{
    while (!rewriter->failed && !copy_if(rewriter, end))
        nested(rewriter, read);
}

static void leave_out(struct rewriter *rewriter, production *read)
{
    const size_t start = rewriter->length;
    nested(rewriter, read);
    rewriter->length = start;
}

static void or_ellipsis(struct rewriter *rewriter, production *read)
{
    const size_t start = rewriter->length;
    nested(rewriter, read);
    if (rewriter->length > LENGTH_MAX - RESERVED_BYTES) {
        rewriter->length = start;
        write_text(rewriter, "3...");
    }
}

static void add_candidate(struct rewriter *rewriter, size_t start, bool is_name)
{
    if (rewriter->candidate_count == CANDIDATES_MAX) {
        fail(rewriter);
        return;
    }
    const size_t length = rewriter->length - start, used = rewriter->candidate_bytes;
    const bool kept = rewriter->length != SPOILED && used + length <= CANDIDATE_BYTES_MAX;
    if (kept)
        memcpy(rewriter->candidate_text + used, rewriter->text + start, length);
    rewriter->candidate_bytes += kept ? length : 0;
    rewriter->candidates[rewriter->candidate_count++] =
        (struct candidate){(uint32_t)used, (uint16_t)(kept ? length : SPOILED), is_name};
}

/* Returns whether it wrote the parts of a nested name. */
static bool substitution(struct rewriter *rewriter)
{
    static const char numerals[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (next_is_pair(rewriter, 'S', "absiod")) {
        copy(rewriter, 2);
        return true;
    }
    const char *const first = ++rewriter->at;
    size_t number = 0;
    for (; is_among(*rewriter->at, numerals) && number < CANDIDATES_MAX; rewriter->at++)
        number = number * strlen(numerals) + (size_t)(strchr(numerals, *rewriter->at) - numerals);
    number += rewriter->at > first;
    if (!skip_if(rewriter, "_") || number >= rewriter->candidate_count) {
        fail(rewriter);
        return false;
    }
    const struct candidate *const candidate = &rewriter->candidates[number];
    write_bytes(rewriter, rewriter->candidate_text + candidate->start, candidate->length);
    return candidate->is_name;
}

static void source_name(struct rewriter *rewriter)
{
    char *end = NULL;
    const unsigned long size = is_digit(*rewriter->at) ? strtoul(rewriter->at, &end, 10) : 0;
    if (size == 0 || size > LENGTH_MAX)
        fail(rewriter);
    else
        copy(rewriter, (size_t)(end - rewriter->at) + size);
}

static void template_parameter(struct rewriter *rewriter)
{
    /* One of an inner level, as a lambda's is. */
    if (skip_if(rewriter, "TL")) {
        leave_out(rewriter, index_and_underscore);
        write_text(rewriter, "T");
    } else {
        expect(rewriter, "T");
    }
    index_and_underscore(rewriter);
}

static void optional_arguments(struct rewriter *rewriter)
{
    if (next_is(rewriter, "I"))
        template_arguments(rewriter);
}

static bool at_parameter_declaration(const struct rewriter *rewriter)
{
    return next_is_pair(rewriter, 'T', "yknpt");
}

static void leave_out_constraints(struct rewriter *rewriter)
{
    while (at_parameter_declaration(rewriter) || next_is(rewriter, "Q"))
        leave_out(rewriter, skip_if(rewriter, "Q") ? expression : parameter_declaration);
}

static void parameter_declaration(struct rewriter *rewriter)
{
    if (skip_if(rewriter, "Tk")) {
        name(rewriter);
    } else if (skip_if(rewriter, "Tn")) {
        type(rewriter);
    } else if (skip_if(rewriter, "Tp")) {
        nested(rewriter, parameter_declaration);
    } else if (skip_if(rewriter, "Tt")) {
        leave_out_constraints(rewriter);
        expect(rewriter, "E");
    } else {
        expect(rewriter, "Ty");
    }
}

/* Up to the E that ends them. */
static void parameter_types(struct rewriter *rewriter)
{
    for (leave_out_constraints(rewriter); *rewriter->at && *rewriter->at != 'E';
         leave_out_constraints(rewriter))
        if (next_is(rewriter, "RE") || next_is(rewriter, "OE"))
            copy(rewriter, 1);
        else
            or_ellipsis(rewriter, type);
}

static void argument_list(struct rewriter *rewriter)
{
    copy(rewriter, 1);
    for (leave_out_constraints(rewriter); !rewriter->failed && !copy_if(rewriter, "E");
         leave_out_constraints(rewriter))
        or_ellipsis(rewriter, template_argument);
}

static void template_arguments(struct rewriter *rewriter)
{
    nested(rewriter, argument_list);
}

static void literal(struct rewriter *rewriter)
{
    expect(rewriter, "L");
    if (copy_if(rewriter, "_Z") || copy_if(rewriter, "Z")) {
        nested(rewriter, encoding);
    } else {
        nested(rewriter, type);
        copy_any(rewriter, "0123456789abcdefn_");
    }
    expect(rewriter, "E");
}

static void template_argument(struct rewriter *rewriter)
{
    if (copy_if(rewriter, "X")) {
        expression(rewriter);
        expect(rewriter, "E");
    } else if (is_among(*rewriter->at, "IJ")) {
        argument_list(rewriter);
    } else if (next_is(rewriter, "L")) {
        literal(rewriter);
    } else {
        type(rewriter);
    }
}

static void operator_name(struct rewriter *rewriter)
{
    if (copy_if(rewriter, "cv")) {
        nested(rewriter, type);
    } else if (copy_if(rewriter, "li")) {
        source_name(rewriter);
    } else if (*rewriter->at >= 'a' && *rewriter->at <= 'z') {
        copy(rewriter, 2);
    } else {
        fail(rewriter);
    }
}

/* A module's name is a candidate, and is left out like a constraint. */
static void module_name(struct rewriter *rewriter)
{
    const size_t start = rewriter->length;
    while (skip_if(rewriter, "W")) {
        skip_if(rewriter, "P");
        leave_out(rewriter, source_name);
        add_candidate(rewriter, start, true);
    }
}

static void unqualified_name(struct rewriter *rewriter)
{
    module_name(rewriter);
    skip_if(rewriter, "F"); /* a constrained friend */
    skip_if(rewriter, "L"); /* internal linkage */
    if (is_digit(*rewriter->at)) {
        source_name(rewriter);
    } else if (copy_if(rewriter, "Ut")) {
        index_and_underscore(rewriter);
    } else if (copy_if(rewriter, "Ul")) {
        parameter_types(rewriter);
        expect(rewriter, "E");
        index_and_underscore(rewriter);
    } else if (copy_if(rewriter, "DC")) {
        list_until(rewriter, source_name, "E");
    } else if (copy_if(rewriter, "CI")) {
        copy(rewriter, 1);
        nested(rewriter, type);
    } else if (is_among(*rewriter->at, "CD") && is_digit(rewriter->at[1])) {
        copy(rewriter, 2);
    } else {
        operator_name(rewriter);
    }
    while (copy_if(rewriter, "B"))
        source_name(rewriter);
}

static void decltype_of(struct rewriter *rewriter)
{
    copy(rewriter, 2);
    nested(rewriter, expression);
    expect(rewriter, "E");
}

/* Between N and E. Every prefix is a candidate, but not the whole. */
static void name_parts(struct rewriter *rewriter)
{
    const size_t start = rewriter->length;
    while (!rewriter->failed && !next_is(rewriter, "E")) {
        if (copy_if(rewriter, "St") || copy_if(rewriter, "M"))
            continue;
        if (next_is(rewriter, "S")) {
            substitution(rewriter);
            continue;
        }
        if (next_is(rewriter, "I"))
            template_arguments(rewriter);
        else if (next_is(rewriter, "T"))
            template_parameter(rewriter);
        else if (next_is_pair(rewriter, 'D', "tT"))
            decltype_of(rewriter);
        else
            unqualified_name(rewriter);
        if (!next_is(rewriter, "E"))
            add_candidate(rewriter, start, true);
    }
}

static void unscoped_name(struct rewriter *rewriter)
{
    const size_t start = rewriter->length;
    if (!copy_if(rewriter, "St") && next_is(rewriter, "S")) {
        substitution(rewriter);
        /* It was a template's name, unless it was a module's, which is written as nothing. */
        if (rewriter->length > start) {
            optional_arguments(rewriter);
            return;
        }
    }
    unqualified_name(rewriter);
    if (next_is(rewriter, "I")) {
        add_candidate(rewriter, start, true);
        template_arguments(rewriter);
    }
}

/* Every name but a local one is written as nested. */
static void scoped_name(struct rewriter *rewriter, bool is_candidate)
{
    const bool is_nested = skip_if(rewriter, "N");
    write_text(rewriter, "N");
    if (is_nested && !skip_if(rewriter, "H")) /* an explicit object parameter */
        copy_any(rewriter, "rVKRO");
    const size_t start = rewriter->length;
    nested(rewriter, is_nested ? name_parts : unscoped_name);
    if (is_nested && !skip_if(rewriter, "E"))
        fail(rewriter);
    if (is_candidate)
        add_candidate(rewriter, start, true);
    write_text(rewriter, "E");
}

static void local_name(struct rewriter *rewriter)
{
    expect(rewriter, "Z");
    nested(rewriter, encoding);
    expect(rewriter, "E");
    if (next_is_pair(rewriter, 'd', "_0123456789")) {
        copy(rewriter, 1);
        index_and_underscore(rewriter);
    }
    if (!copy_if(rewriter, "s"))
        nested(rewriter, name);
    /* What tells it from others of the same name is never shown. */
    if (skip_if(rewriter, "__"))
        leave_out(rewriter, index_and_underscore);
    else if (next_is_pair(rewriter, '_', "0123456789"))
        rewriter->at += 2;
}

static void name(struct rewriter *rewriter)
{
    if (next_is(rewriter, "Z"))
        local_name(rewriter);
    else
        scoped_name(rewriter, false);
}

static void encoding(struct rewriter *rewriter)
{
    name(rewriter);
    parameter_types(rewriter);
}

static bool builtin_type(struct rewriter *rewriter)
{
    if (is_among(*rewriter->at, "vwbcahstijlmxynofdegz")) {
        copy(rewriter, 1);
    } else if (next_is_pair(rewriter, 'D', "defhisuacn")) {
        copy(rewriter, 2);
    } else if (next_is_pair(rewriter, 'D', "kK")) { /* a constrained auto */
        write_text(rewriter, rewriter->at[1] == 'k' ? "Da" : "Dc");
        rewriter->at += 2;
        leave_out(rewriter, name);
    } else if (copy_if(rewriter, "DF")) {
        digits(rewriter);
        copy(rewriter, 1);
    } else {
        return false;
    }
    return true;
}

static void dimension(struct rewriter *rewriter)
{
    if (is_digit(*rewriter->at))
        digits(rewriter);
    else if (!next_is(rewriter, "_"))
        nested(rewriter, expression);
    expect(rewriter, "_");
}

static void bit_precise_integer(struct rewriter *rewriter)
{
    const bool is_unsigned = rewriter->at[1] == 'U';
    rewriter->at += 2;
    const size_t count = strspn(rewriter->at, "0123456789"), start = rewriter->length;
    write_text(rewriter, is_unsigned ? "16unsigned _BitIntILi" : "7_BitIntILi");
    write_bytes(rewriter, rewriter->at, count);
    write_text(rewriter, "EE");
    leave_out(rewriter, dimension);
    rewriter->length = count > 0 ? rewriter->length : MAXIMUM(start, (size_t)SPOILED);
}

static bool at_function_type(const struct rewriter *rewriter)
{
    return next_is(rewriter, "F") || next_is_pair(rewriter, 'D', "oOwx");
}

static void function_type(struct rewriter *rewriter)
{
    if (copy_if(rewriter, "DO"))
        list_until(rewriter, expression, "E");
    else if (copy_if(rewriter, "Dw"))
        list_until(rewriter, type, "E");
    else
        copy_if(rewriter, "Do");
    copy_if(rewriter, "Dx");
    expect(rewriter, "F");
    copy_if(rewriter, "Y");
    parameter_types(rewriter);
    expect(rewriter, "E");
}

/* Each of these is a candidate. */
static void compound_type(struct rewriter *rewriter)
{
    const size_t start = rewriter->length;
    if (is_among(*rewriter->at, "rVK") || at_function_type(rewriter)) {
        copy_any(rewriter, "rVK");
        nested(rewriter, at_function_type(rewriter) ? function_type : type);
    } else if (is_among(*rewriter->at, "PROCG") || next_is(rewriter, "Dp")) {
        copy(rewriter, next_is(rewriter, "Dp") ? 2 : 1);
        nested(rewriter, type);
    } else if (copy_if(rewriter, "A") || copy_if(rewriter, "Dv")) {
        dimension(rewriter);
        nested(rewriter, type);
    } else if (copy_if(rewriter, "M")) {
        nested(rewriter, type);
        nested(rewriter, type);
    } else if (copy_if(rewriter, "U")) {
        source_name(rewriter);
        optional_arguments(rewriter);
        nested(rewriter, type);
    } else if (skip_if(rewriter, "u")) { /* as in __remove_cv(T), it reads as a template */
        source_name(rewriter);
        optional_arguments(rewriter);
    } else if (next_is(rewriter, "T")) {
        template_parameter(rewriter);
        if (next_is(rewriter, "I")) {
            add_candidate(rewriter, start, false);
            template_arguments(rewriter);
        }
    } else if (next_is_pair(rewriter, 'D', "tT")) {
        decltype_of(rewriter);
    } else if (next_is_pair(rewriter, 'D', "BU")) {
        bit_precise_integer(rewriter);
    } else {
        local_name(rewriter);
    }
    add_candidate(rewriter, start, false);
}

static void substituted_type(struct rewriter *rewriter)
{
    const char *const code = rewriter->at;
    const size_t start = rewriter->length;
    const bool is_name = substitution(rewriter), is_module = is_name && rewriter->length == start;
    if (rewriter->failed)
        return;
    if (is_name && (next_is(rewriter, "I") || (is_module && start != SPOILED))) {
        rewriter->at = code;
        rewriter->length = start;
        scoped_name(rewriter, true);
    } else if (is_name && !is_among(code[1], "absiod")) {
        rewriter->at = code;
        rewriter->length = start;
        write_text(rewriter, "N");
        substitution(rewriter);
        write_text(rewriter, "E");
    } else if (next_is(rewriter, "I")) {
        template_arguments(rewriter);
        add_candidate(rewriter, start, false);
    }
}

static void type(struct rewriter *rewriter)
{
    if (next_is_pair(rewriter, 'T', "sue")) { /* as with struct, union or enum before it */
        rewriter->at += 2;
        scoped_name(rewriter, true);
    } else if (is_digit(*rewriter->at) || is_among(*rewriter->at, "NW") ||
               next_is(rewriter, "St") || next_is_pair(rewriter, 'U', "lt")) {
        scoped_name(rewriter, true);
    } else if (next_is(rewriter, "S")) {
        substituted_type(rewriter);
    } else if (!builtin_type(rewriter)) {
        compound_type(rewriter);
    }
}

static void simple_name(struct rewriter *rewriter)
{
    if (copy_if(rewriter, "dn") && !is_digit(*rewriter->at)) {
        nested(rewriter, type);
        return;
    }
    if (copy_if(rewriter, "on"))
        operator_name(rewriter);
    else
        source_name(rewriter);
    optional_arguments(rewriter);
}

/* After sr. Only a first part that is a type is a candidate. */
static void unresolved_name(struct rewriter *rewriter)
{
    const bool has_levels = copy_if(rewriter, "N") || is_digit(*rewriter->at);
    if (!is_digit(*rewriter->at))
        type(rewriter);
    if (has_levels)
        list_until(rewriter, simple_name, "E");
    simple_name(rewriter);
}

static void requirement(struct rewriter *rewriter)
{
    if (copy_if(rewriter, "T")) {
        type(rewriter);
    } else if (copy_if(rewriter, "Q")) {
        expression(rewriter);
    } else {
        expect(rewriter, "X");
        expression(rewriter);
        copy_if(rewriter, "N");
        if (copy_if(rewriter, "R"))
            name(rewriter);
    }
}

static void function_parameter(struct rewriter *rewriter)
{
    if (copy_if(rewriter, "fL")) {
        digits(rewriter);
        expect(rewriter, "p");
    } else if (copy_if(rewriter, "fpT") || !copy_if(rewriter, "fp")) {
        return;
    }
    copy_any(rewriter, "rVK");
    index_and_underscore(rewriter);
}

/* Operands: e an expression, t a type, n a name, o an operator, and the capitals lists up to an E:
 * of expressions, of template arguments, of requirements. The others are in `operand`. */
static const struct {
    const char *codes;
    const char *operands;
} operators[] = {
    {"pp_ mm_ ps ng ad de co nt pp mm sz az nx te sp sZ tw dl da aw gs", "e"},
    {"pl mi ml dv rm an or eo aS pL mI mL dV rM aN oR eO ls rs lS rS eq ne lt gt le ge ss aa oo "
     "cm pm ix ds dt pt dx",
     "ee"},
    {"qu dX", "eee"},
    {"st at ti", "t"},
    {"dc sc cc rc", "te"},
    {"cl il", "E"},
    {"cp", "nE"},
    {"tl", "tE"},
    {"cv", "tc"},
    {"nw na", "_ti"},
    {"di", "ne"},
    {"fl fr", "oe"},
    {"fL fR", "oee"},
    {"sP", "A"},
    {"tr", ""},
    {"rq", "R"},
    {"rQ", "pR"},
    {"sr", "u"},
    {"so", "tes"},
    {"mc", "tes"},
    {"u", "vA"},
};

static void operand(struct rewriter *rewriter, char kind)
{
    /* clang-format off */
    switch (kind) {
    case 'e': nested(rewriter, expression); break;
    case 't': nested(rewriter, type); break;
    case 'n': nested(rewriter, simple_name); break;
    case 'u': nested(rewriter, unresolved_name); break;
    case 'v': source_name(rewriter); break;
    case 'o': copy(rewriter, 2); break;
    case 'E': list_until(rewriter, expression, "E"); break;
    case '_': list_until(rewriter, expression, "_"); break;
    case 'p': list_until(rewriter, type, "_"); break;
    case 'A': list_until(rewriter, template_argument, "E"); break;
    case 'R': list_until(rewriter, requirement, "E"); break;
    /* clang-format on */
    case 'c': /* what a cast is given */
        operand(rewriter, copy_if(rewriter, "_") ? 'E' : 'e');
        break;
    case 'i': /* a new object's initializer */
        if (!copy_if(rewriter, "E"))
            operand(rewriter, copy_if(rewriter, "pi") ? 'E' : 'e');
        break;
    default: /* the way to a subobject */
        copy_any(rewriter, "0123456789n_p");
        expect(rewriter, "E");
    }
}

/* Copies the operator's code, and returns its operands; or null. */
static const char *find_operator(struct rewriter *rewriter)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        for (const char *code = operators[i].codes; *code; code += strspn(code, " ")) {
            const size_t length = strcspn(code, " ");
            if (strncmp(rewriter->at, code, length) == 0) {
                copy(rewriter, length);
                return operators[i].operands;
            }
            code += length;
        }
    }
    return NULL;
}

static void expression(struct rewriter *rewriter)
{
    if (next_is(rewriter, "L")) {
        literal(rewriter);
    } else if (next_is(rewriter, "T")) {
        template_parameter(rewriter);
    } else if (next_is(rewriter, "fp") || (next_is(rewriter, "fL") && is_digit(rewriter->at[2]))) {
        function_parameter(rewriter);
    } else {
        const char *operands = find_operator(rewriter);
        for (operands = operands ? operands : "n"; *operands; operands++)
            operand(rewriter, *operands);
    }
    if (rewriter->detail == CXX_WITHOUT_EXPRESSIONS)
        rewriter->length = SPOILED;
}
// NOLINTEND(misc-no-recursion)

/* What comes before the name of a thunk's function, or of a thread-local variable. */
static bool special_prefix(struct rewriter *rewriter)
{
    if (!next_is_pair(rewriter, 'T', "hvc"))
        return copy_if(rewriter, "TH") || copy_if(rewriter, "TW") || copy_if(rewriter, "GTt");
    const int offsets = copy_if(rewriter, "Tc") ? 2 : copy_if(rewriter, "T");
    for (int i = 0; i < offsets; i++) {
        copy(rewriter, 1);
        copy_any(rewriter, "n0123456789_");
    }
    return true;
}

bool cxx_rewrite(const char *mangled, enum cxx_detail detail, char rewritten[SYMBOL_NAME_MAX])
{
    struct rewriter
        rewriter; /* its tables are large, and are read only as far as they are filled */
    memset(&rewriter, 0, offsetof(struct rewriter, candidates));
    rewriter.at = mangled;
    rewriter.detail = detail;
    rewriter.text = rewritten;
    expect(&rewriter, "_Z");
    nested(&rewriter, special_prefix(&rewriter) ? encoding : name);
    if (rewriter.failed || rewriter.length == SPOILED)
        return false;
    rewritten[rewriter.length] = '\0';
    return true;
}
