/* Embeds the files of web/ui/. The build lists them in page_files.inc, one
 * PAGE_FILE(symbol, path below /debug/pprof/, source file) a line. */
#include "web/page.h"

#include <string.h>

#define PAGE_FILE(symbol, path, source)                                                            \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #symbol "_start, " #symbol "_end\n"                                          \
            ".hidden " #symbol "_start, " #symbol "_end\n" #symbol "_start:\n"                     \
            ".incbin \"" source "\"\n" #symbol "_end:\n"                                           \
            ".popsection");                                                                        \
    extern const char symbol##_start[], symbol##_end[];
#include "web/page_files.inc"
#undef PAGE_FILE

static const struct page_file {
    const char *path;
    const char *start;
    const char *end;
} files[] = {
#define PAGE_FILE(symbol, path, source) {path, symbol##_start, symbol##_end},
#include "web/page_files.inc"
#undef PAGE_FILE
};

static const char *content_type_of(const char *path)
{
    static const struct {
        const char *extension;
        const char *content_type;
    } types[] = {
        {".css", "text/css; charset=utf-8"},
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(strrchr(path, '.'), types[i].extension) == 0)
            return types[i].content_type;
    return "application/octet-stream";
}

/* A document's links are relative, so it is served at its route and nowhere else. */
static const char *route_of(const char *path)
{
    if (strcmp(path, "ui/index.html") == 0)
        return "";
    return strcmp(path, "ui/explorer.html") == 0 ? "ui" : path;
}

bool page_find(const char *path, struct page_asset *asset)
{
    for (const struct page_file *file = files; file < files + COUNT_OF(files); file++) {
        if (strcmp(path, route_of(file->path)) != 0)
            continue;
        *asset = (struct page_asset){
            .bytes = file->start,
            .size = (uintptr_t)file->end - (uintptr_t)file->start,
            .content_type = content_type_of(file->path),
        };
        return true;
    }
    return false;
}
