#include "collector/symbol/demangle.h"

#include "collector/base/common.h"
#include "collector/symbol/cxx_rewrite.h"
#include "collector/symbol/d_name.h"
#include "collector/symbol/flat_names.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

enum { TEMPLATE_COPIES_MAX = 8192, BINDER_DIGITS_MAX = 2, CUTS_MAX = 64 };

static const char ellipsis[] = "...";

struct output {
    char *text;
    size_t length;
    jmp_buf full;
};

/* Back references let a short name expand for ever, so leave the demangler once there is enough. */
static void append(const char *text, size_t length, void *context)
{
    struct output *const output = context;
    const size_t room = SYMBOL_NAME_MAX - sizeof(ellipsis) - output->length;
    if (length > 0)
        memcpy(output->text + output->length, text, MINIMUM(length, room));
    output->length += MINIMUM(length, room);
    if (length > room)
        longjmp(output->full, 1);
}

/* libiberty's own limit refuses every name over 1,024 bytes, which real templates exceed, yet does
 * not bound its largest stack array: 64 bytes at most for each pair of a template and a reference
 * to a template parameter. The rest of its stack use grows with the length alone. */
static bool fits_on_stack(const char *mangled)
{
    size_t templates = 0, references = 0;
    for (const char *at = mangled; *at; at++) {
        templates += at[0] == 'I';
        references += (at[0] == 'R' || at[0] == 'O') && (at[1] == 'T' || at[1] == 'S');
    }
    return templates * references <= TEMPLATE_COPIES_MAX;
}

/* libiberty counts through a Rust binder's lifetimes one by one, even when it prints nothing, so a
 * huge count never ends. Text that looks like one is harmless inside an identifier, which is the
 * only place where the name survives having it altered. */
static bool has_huge_binder(const char *mangled, struct output *output)
{
    char altered[SYMBOL_NAME_MAX];
    bool suspect = false;
    memcpy(altered, mangled, strlen(mangled) + 1);
    for (char *at = altered; *at; at++) {
        if ((at[0] == 'F' || at[0] == 'D') && at[1] == 'G' &&
            strcspn(at + 2, "_") > BINDER_DIGITS_MAX) {
            at[1] = 'g';
            suspect = true;
        }
    }
    if (!suspect || mangled[1] != 'R')
        return false;
    if (setjmp(output->full))
        return false;
    return !rust_demangle_callback(altered, DMGL_NO_OPTS, append, output);
}

static bool demangle(const char *mangled, struct output *output)
{
    output->length = 0;
    if (setjmp(output->full)) {
        memcpy(output->text + output->length, ellipsis, sizeof(ellipsis));
        return true;
    }
    /* Rust goes first, since its older names are also valid C++. */
    if (!rust_demangle_callback(mangled, DMGL_NO_OPTS, append, output)) {
        output->length = 0;
        if (!fits_on_stack(mangled) ||
            !cplus_demangle_v3_callback(mangled, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append, output))
            return false;
    }
    output->text[output->length] = 0;
    return output->length > 0;
}

static bool demangle_rewritten(const char *mangled, enum cxx_detail detail, struct output *output)
{
    char rewritten[SYMBOL_NAME_MAX];
    return cxx_rewrite(mangled, detail, rewritten) && demangle(rewritten, output);
}

/* A libiberty that knows constraints prints them, and a name should not depend on its version. */
static bool shows_constraint(const char *name)
{
    return strstr(name, " requires ") || strstr(name, "[friend]");
}

static bool demangle_any_age(const char *mangled, struct output *output)
{
    return (demangle(mangled, output) && !shows_constraint(output->text)) ||
           demangle_rewritten(mangled, CXX_WITH_EXPRESSIONS, output) ||
           demangle_rewritten(mangled, CXX_WITHOUT_EXPRESSIONS, output);
}

/* Where the first declaration of a template parameter, or requires-clause, may start; or null. */
static const char *find_parameter_declaration(const char *mangled)
{
    for (const char *at = strpbrk(mangled, "QT"); at; at = strpbrk(at + 1, "QT"))
        if (at[1] && (at[0] == 'Q' || strchr("knpty", at[1])) && at > mangled + strlen("_Z"))
            return at;
    return NULL;
}

/* For a name that cannot even be rewritten, as when it has been cut short. Cut off before the
 * function's template arguments, it may be one that libiberty takes. */
static bool demangle_without_arguments(const char *mangled, struct output *output)
{
    static const char omitted[] = "<...>";
    const char *cut = mangled[1] == 'Z' ? find_parameter_declaration(mangled) : NULL;
    if (!cut)
        return false;
    /* An identifier may look like a declaration, so start from the last one. */
    for (const char *later; (later = find_parameter_declaration(cut));)
        cut = later;
    char shorter[SYMBOL_NAME_MAX];
    for (int tried = 0; tried < CUTS_MAX && (cut = memrchr(mangled, 'I', (size_t)(cut - mangled)));
         tried++) {
        snprintf(shorter, sizeof shorter, "%.*s%s", (int)(cut - mangled), mangled,
                 mangled[2] == 'N' ? "E" : "");
        if (demangle(shorter, output) && output->length + sizeof omitted <= SYMBOL_NAME_MAX &&
            output->text[output->length - 1] != '>') {
            memcpy(output->text + output->length, omitted, sizeof omitted);
            return true;
        }
    }
    return false;
}

static bool is_clone_suffix(const char *suffix)
{
    static const char *const numbered[] = {".cold.",       ".constprop.",  ".isra.", ".llvm.",
                                           ".localalias.", ".lto_priv.",   ".part.", ".__part.",
                                           ".__uniq.",     ".specialized."};
    for (size_t i = 0; i < COUNT_OF(numbered); i++) {
        const size_t length = strlen(numbered[i]);
        if (strncmp(suffix, numbered[i], length) == 0)
            return suffix[length] >= '0' && suffix[length] <= '9';
    }
    return strcmp(suffix, ".cold") == 0 || strcmp(suffix, ".localalias") == 0 ||
           strcmp(suffix, ".cfi") == 0;
}

void undecorated_name(const char *system_name, char name[SYMBOL_NAME_MAX])
{
    /* glibc's functions call each other under names that nobody wrote. */
    static const char internal[] = "__GI_";
    if (strncmp(system_name, internal, strlen(internal)) == 0 && system_name[strlen(internal)])
        system_name += strlen(internal);
    const size_t length = strnlen(system_name, SYMBOL_NAME_MAX - 1);
    memcpy(name, system_name, length);
    name[length] = 0;
    for (char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (dot > name && is_clone_suffix(dot)) {
            *dot = 0;
            break;
        }
    }
}

static enum demangling demangle_any(const char *mangled, char name[SYMBOL_NAME_MAX], bool *written)
{
    struct output output = {.text = name};
    if (mangled[0] == '_' && mangled[1] == 'D')
        *written = d_name(mangled, name);
    else if (mangled[0] == '_')
        *written = fortran_name(mangled, name) ||
                   (!has_huge_binder(mangled, &output) && demangle_any_age(mangled, &output));
    else
        *written = ocaml_name(mangled, name);
    if (*written || mangled[0] != '_' || (mangled[1] != 'Z' && mangled[1] != 'R'))
        return *written ? NAME_DEMANGLED : NAME_PLAIN;
    *written = demangle_without_arguments(mangled, &output);
    return strpbrk(mangled, "0123456789") ? NAME_UNREADABLE : NAME_PLAIN;
}

enum demangling readable_name(const char *system_name, char name[SYMBOL_NAME_MAX])
{
    char plain[SYMBOL_NAME_MAX];
    undecorated_name(system_name, plain);
    bool written = false;
    const enum demangling result = demangle_any(plain, name, &written);
    if (!written)
        memcpy(name, plain, strlen(plain) + 1);
    return result;
}
