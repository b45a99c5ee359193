#include "collector/capture/preload/preload_list.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/environment.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#define SEPARATORS ": "
#define OUR_PREFIX MAIN_LIBRARY_STEM

struct span {
    const char *text;
    size_t length;
};

static char our_directory[PATH_MAX];

void preload_list_set_directory(const char *directory, size_t length)
{
    memcpy(our_directory, directory, MINIMUM(length, sizeof our_directory - 1));
}

const char *preload_list_directory(void)
{
    return our_directory;
}

bool preload_list_needs_search(void)
{
    return strpbrk(our_directory, SEPARATORS) != NULL;
}

static const char *value_of(char *const environment[], const char *name)
{
    char *const *const entry = environment_find(environment, name);
    return entry ? *entry + strlen(name) + 1 : "";
}

static bool next_entry(const char **list, struct span *entry)
{
    entry->text = *list + strspn(*list, SEPARATORS);
    entry->length = strcspn(entry->text, SEPARATORS);
    *list = entry->text + entry->length;
    return entry->length > 0;
}

static bool starts_with(struct span span, const char *prefix)
{
    return span.length >= strlen(prefix) && memcmp(span.text, prefix, strlen(prefix)) == 0;
}

static struct span after(struct span span, size_t skipped)
{
    return (struct span){span.text + skipped, span.length - skipped};
}

static struct span file_name(struct span path)
{
    const char *const slash = memrchr(path.text, '/', path.length);
    return after(path, slash ? (size_t)(slash + 1 - path.text) : 0);
}

static size_t count_ours(const char *list)
{
    size_t count = 0;
    for (struct span entry; next_entry(&list, &entry);)
        count += starts_with(file_name(entry), OUR_PREFIX);
    return count;
}

size_t preload_list_room(char *const environment[])
{
    const char *const preload = value_of(environment, PRELOAD_VARIABLE);
    const char *const withheld = value_of(environment, WITHHELD_VARIABLE);
    const size_t count = count_ours(preload);
    if (count == 0)
        return 0;
    return sizeof WITHHELD_VARIABLE "=::" + strlen(preload) + strlen(withheld) +
           (count + count_ours(withheld)) *
               (sizeof GLIBC_ONLY_PREFIX MUSL_ENDING + strlen(our_directory));
}

/* `access` judges by the real user with no capabilities, as the child will be; only `open` knows of
 * Landlock. */
static bool child_can_open(const char *path)
{
    if (RAW_SYSCALL(SYS_faccessat, AT_FDCWD, path, R_OK) < 0)
        return false;
    CLEANUP(program_file_close) const int fd = program_file_open(AT_FDCWD, path);
    return fd >= 0;
}

static bool child_searches_our_directory(char *const environment[], struct preload_choice choice)
{
    if (choice.privileged || !preload_form_is_loaded(choice.form) || getuid() != geteuid() ||
        getgid() != getegid())
        return false;
    const size_t length = strlen(our_directory) - 1;
    for (const char *next = value_of(environment, "LD_LIBRARY_PATH"); *next;) {
        const size_t size = strcspn(next, ":;");
        if ((size == length || size == length + 1) && memcmp(next, our_directory, size) == 0)
            return true;
        next += size + (next[size] != '\0');
    }
    return false;
}

/* Copies a library's path, changed if need be to that of the build for the form's C library. */
static char *append_for_libc(char *end, struct span path, enum preload_form form)
{
    const struct span name = file_name(path);
    const char *const dot = memchr(name.text, '.', name.length);
    const size_t stem = dot ? (size_t)(dot - path.text) : path.length;
    if (starts_with(after(path, stem), MUSL_ENDING) == preload_form_is_musl(form))
        return mempcpy(end, path.text, path.length);
    return stpcpy(mempcpy(end, path.text, stem),
                  preload_form_is_musl(form) ? MUSL_ENDING : GLIBC_ENDING);
}

/* Returns the list's new end, which has a null, and is where it was if the child cannot have this
 * library. A relative path is made absolute, since the child may search or stand elsewhere. */
static char *append_ours(char *end, struct span entry, char *const environment[],
                         struct preload_choice choice)
{
    if (starts_with(entry, GLIBC_ONLY_PREFIX "/"))
        entry = after(entry, strlen(GLIBC_ONLY_PREFIX));
    else if (starts_with(entry, MUSL_ONLY_PREFIX "/"))
        entry = after(entry, strlen(MUSL_ONLY_PREFIX));
    const bool is_absolute = entry.text[0] == '/';
    const bool needs_search = !is_absolute && preload_list_needs_search();
    entry = is_absolute ? entry : file_name(entry);
    char *const path = stpcpy(end, preload_form_prefix(choice.form));
    char *new_end =
        append_for_libc(stpcpy(path, is_absolute ? "" : our_directory), entry, choice.form);
    *new_end = '\0';
    if (!child_can_open(path) ||
        (needs_search && !child_searches_our_directory(environment, choice)))
        new_end = end;
    else if (needs_search)
        new_end = append_for_libc(end, entry, choice.form);
    *new_end = '\0';
    return new_end;
}

static void append(char *list, struct span entry, char *const environment[],
                   struct preload_choice choice)
{
    char *const end = strchr(list, '\0');
    char *const start = stpcpy(end, end == strchr(list, '=') + 1 ? "" : ":");
    if (!starts_with(file_name(entry), OUR_PREFIX))
        *(char *)mempcpy(start, entry.text, entry.length) = '\0';
    else if (choice.form == PRELOAD_NOTHING ||
             append_ours(start, entry, environment, choice) == start)
        *end = '\0';
}

/* Whether two lists have the same entries, however they are separated. */
static bool same_entries(const char *first, const char *second)
{
    for (struct span a, b;;) {
        next_entry(&first, &a);
        next_entry(&second, &b);
        if (a.length != b.length || memcmp(a.text, b.text, a.length) != 0)
            return false;
        if (a.length == 0)
            return true;
    }
}

bool preload_list_rewrite(char *const environment[], struct preload_choice choice,
                          const struct preload_entries *entries)
{
    const char *const old_preload = value_of(environment, PRELOAD_VARIABLE);
    const char *const old_withheld = value_of(environment, WITHHELD_VARIABLE);
    const char *const preload = stpcpy(entries->preload, PRELOAD_VARIABLE "=");
    const char *const withheld = stpcpy(entries->withheld, WITHHELD_VARIABLE "=");
    char *const for_wrappers =
        choice.form == PRELOAD_MAIN_LIBRARY ? entries->withheld : entries->preload;
    const char *rest = old_preload, *rest_withheld = old_withheld;
    for (struct span entry; next_entry(&rest, &entry);) {
        const bool is_main = starts_with(file_name(entry), MAIN_LIBRARY_STEM ".");
        const bool is_wrappers = !is_main && starts_with(file_name(entry), OUR_PREFIX);
        append(is_wrappers ? for_wrappers : entries->preload, entry, environment, choice);
        while (is_main && next_entry(&rest_withheld, &entry))
            if (starts_with(file_name(entry), OUR_PREFIX "-"))
                append(for_wrappers, entry, environment, choice);
    }
    return !same_entries(preload, old_preload) || !same_entries(withheld, old_withheld);
}
