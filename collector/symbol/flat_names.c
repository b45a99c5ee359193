#include "collector/symbol/flat_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Each function has a number after its name, but for a module's own code. */
static bool is_ocaml_function(const char *name)
{
    const char *const dot = strchr(name, '.'), *const underscore = strrchr(name, '_');
    if (!dot)
        return false;
    if (strcmp(strrchr(name, '.'), ".entry") == 0)
        return true;
    return underscore && underscore > dot + 1 && underscore[1] &&
           !underscore[1 + strspn(underscore + 1, DIGITS)];
}

bool ocaml_name(const char *mangled, char name[SYMBOL_NAME_MAX])
{
    if (!starts_with(mangled, "caml") || mangled[4] < 'A' || mangled[4] > 'Z')
        return false;
    char *end = name;
    for (const char *at = mangled + strlen("caml"); *at;) {
        if (starts_with(at, "__")) {
            *end++ = '.';
            at += 2;
        } else if (at[0] == '$' && at[1] >= '2' && at[1] <= '7' && at[2] &&
                   strchr(DIGITS "abcdef", at[2])) {
            *end++ = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 3;
        } else {
            *end++ = *at++;
        }
    }
    *end = '\0';
    return is_ocaml_function(name);
}

/* Compilers put Fortran's names in lower case. */
static size_t fortran_identifier(const char *text)
{
    return *text >= 'a' && *text <= 'z' ? strspn(text, LOWER_CASE DIGITS "_$") : 0;
}

static bool gfortran_name(const char *mangled, char name[SYMBOL_NAME_MAX])
{
    static const char marker[] = "_MOD_";
    const char *const module = mangled + strlen("__"), *const end = strstr(module, marker);
    if (!end || fortran_identifier(module) == 0 ||
        module + strspn(module, LOWER_CASE DIGITS "_$.") != end + 1) /* a dot for a submodule */
        return false;
    const char *const procedure = end + strlen(marker);
    const bool is_generated = starts_with(procedure, "__"); /* such as __copy_grid_Cell */
    if (!is_generated && (!*procedure || procedure[fortran_identifier(procedure)]))
        return false;
    (void)snprintf(name, SYMBOL_NAME_MAX, "%.*s::%s", (int)(end - module), module, procedure);
    return true;
}

/* Modules, submodules and enclosing functions, each after a capital, and then the procedure. */
static bool flang_name(const char *mangled, char name[SYMBOL_NAME_MAX])
{
    size_t length = 0;
    for (const char *at = mangled + strlen("_Q"); *at && strchr("MSFP", *at);) {
        const char kind = *at++;
        const size_t size = fortran_identifier(at);
        if (length + size + sizeof "::" > SYMBOL_NAME_MAX || (size == 0 && kind != 'F'))
            return false;
        if (size > 0)
            length += (size_t)snprintf(name + length, SYMBOL_NAME_MAX - length, "%s%.*s",
                                       length ? "::" : "", (int)size, at);
        at += size;
        if (kind == 'P') /* with no scope, it could as well be C's `_QPush` */
            return !*at && length > size;
    }
    return false;
}

bool fortran_name(const char *mangled, char name[SYMBOL_NAME_MAX])
{
    return starts_with(mangled, "__")   ? gfortran_name(mangled, name)
           : starts_with(mangled, "_Q") ? flang_name(mangled, name)
                                        : false;
}
