/* Rewrites the served page: each file that it links becomes a data: URL, and saved.js takes the
 * place of explorer.js. A module in a data: URL cannot import by a relative path, so the modules
 * import by bare names, which an import map resolves. */
#include "daemon/output/saved_page.h"

#include "web/escape.h"
#include "web/page.h"

#include <errno.h>
#include <resolv.h>
#include <stdio.h>
#include <string.h>

enum { FILE_NAME_MAX = 64, MODULES_MAX = 128 };

static const char LINK_START[] = "=\"ui/";
static const char IMPORT_START[] = " from \"./";
static const char SERVED_SCRIPT[] = "<script type=\"module\" src=\"ui/explorer.js\"></script>";
static const char FIRST_MODULE[] = "saved.js";
static const char POLICY[] =
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src data: "
    "'unsafe-inline'; style-src data:; img-src data:; base-uri 'none'; form-action 'none'\" />\n";

struct module_list {
    char names[MODULES_MAX][FILE_NAME_MAX];
    size_t count;
};

/* The part of a text that is still to be copied. */
struct span {
    const char *start, *end;
};

static void write_base64(struct output *output, const void *bytes, size_t size)
{
    const size_t length = ROUND_UP(size, 3) / 3 * 4;
    char *const text = output_extend(output, length + 1);
    if (!text)
        return;
    b64_ntop(bytes, size, text, length + 1);
    output->bytes.size--;
}

static struct page_asset find_file(const char *name, struct output *output)
{
    char path[FILE_NAME_MAX + sizeof "ui/"];
    (void)snprintf(path, sizeof path, "ui/%s", name);
    struct page_asset asset = {"", 0, ""};
    if (!page_find(path, &asset))
        output->error = -ENOENT;
    return asset;
}

/* Copies up to the next `marker`, and moves on to what follows it. False at the end. */
static bool copy_until(struct span *text, const char *marker, struct output *output)
{
    const char *const found =
        memmem(text->start, (size_t)(text->end - text->start), marker, strlen(marker));
    output_bytes(output, text->start, (size_t)((found ? found : text->end) - text->start));
    text->start = found ? found + strlen(marker) : text->end;
    return found;
}

/* Moves on to the closing quotation mark. */
static void take_file_name(struct span *text, char name[FILE_NAME_MAX])
{
    size_t length = 0;
    while (text->start < text->end && *text->start != '"' && length < FILE_NAME_MAX - 1)
        name[length++] = *text->start++;
    name[length] = '\0';
}

static void copy_with_links(struct span text, struct output *output)
{
    while (copy_until(&text, LINK_START, output)) {
        char name[FILE_NAME_MAX];
        take_file_name(&text, name);
        const struct page_asset asset = find_file(name, output);
        output_format(output, "=\"data:%.*s;charset=utf-8;base64,",
                      (int)strcspn(asset.content_type, ";"), asset.content_type);
        write_base64(output, asset.bytes, asset.size);
    }
}

static void list_module(struct module_list *modules, const char *name)
{
    for (size_t i = 0; i < modules->count; i++)
        if (strcmp(modules->names[i], name) == 0)
            return;
    if (modules->count < MODULES_MAX)
        (void)snprintf(modules->names[modules->count++], FILE_NAME_MAX, "%s", name);
}

/* Adds what it imports to the list. */
static void write_module(struct module_list *modules, size_t index, struct output *output)
{
    const struct page_asset asset = find_file(modules->names[index], output);
    struct span text = {asset.bytes, (const char *)asset.bytes + asset.size};
    CLEANUP(output_free) struct output source = {0};
    while (copy_until(&text, IMPORT_START, &source)) {
        char name[FILE_NAME_MAX];
        take_file_name(&text, name);
        output_format(&source, " from \"%s", name);
        list_module(modules, name);
    }
    output_format(output, "%s\n\"%s\": \"data:text/javascript;base64,", index > 0 ? "," : "",
                  modules->names[index]);
    write_base64(output, source.bytes.data, source.bytes.size);
    output_string(output, "\"");
    output->error = MINIMUM(output->error, source.error);
}

static void write_scripts(struct output *output)
{
    struct module_list modules = {0};
    list_module(&modules, FIRST_MODULE);
    output_string(output, "<script type=\"importmap\">{\"imports\": {");
    for (size_t i = 0; i < modules.count; i++)
        write_module(&modules, i, output);
    output_format(output, "}}</script>\n<script type=\"module\">import \"%s\";</script>\n",
                  FIRST_MODULE);
}

static void write_profile(const struct saved_page *page, struct output *output)
{
    output_format(output,
                  "<script id=\"saved\" type=\"text/plain\" data-pid=\"%d\" data-kind=\"%s\" "
                  "data-description=\"%s\" data-name=\"",
                  page->pid, page->type->name, page->description);
    escape_html(output, page->name);
    output_string(output, "\">");
    write_base64(output, page->profile->data, page->profile->size);
    output_string(output, "</script>");
}

void saved_page_write(const struct saved_page *page, struct output *output)
{
    struct page_asset served = {"", 0, ""};
    page_find("ui", &served);
    struct span text = {served.bytes, (const char *)served.bytes + served.size};
    CLEANUP(output_free) struct output head = {0};
    if (!copy_until(&text, SERVED_SCRIPT, &head)) {
        output->error = -ENOENT;
        return;
    }
    const char *const start = head.bytes.data;
    copy_with_links((struct span){start, start + head.bytes.size}, output);
    output_string(output, POLICY);
    write_scripts(output);
    write_profile(page, output);
    copy_with_links(text, output);
}
