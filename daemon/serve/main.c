/* The private program behind `pprofd serve`, `pprofd open` and `pprofd ps`. */
#include "collector/base/explain.h"
#include "collector/base/own_memory.h"
#include "daemon/command.h"
#include "daemon/download/client.h"
#include "daemon/open/open_file.h"
#include "daemon/serve/listing.h"
#include "daemon/serve/serve.h"

#include <errno.h>

/* It reads the runtime directory, and needs no daemon. */
static int list_services(const struct settings *settings)
{
    struct reason why = {"out of memory"};
    CLEANUP(catalog_free) struct catalog *catalog = catalog_new(settings->runtime_dir, NULL);
    if (!catalog || catalog_scan(catalog, &why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    listing_write_table(stdout, catalog);
    const int status = command_finish_output();
    return catalog_describe_gaps(catalog, &why) ? command_fail(status, &why) : status;
}

static int open_operand(struct settings *settings, const char *path, struct reason *why)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return explain_errno(why, -errno, "cannot open %s", path);
    if (S_ISDIR(file.st_mode))
        return serve(settings, path, why);
    return open_file(settings, path, why);
}

int main(int count, char **arguments)
{
    (void)count;
    own_memory_begin();
    struct invocation invocation;
    invocation_parse_or_exit(arguments, &invocation);
    if (invocation.command->scope == SCOPE_PS)
        return list_services(&invocation.settings);
    struct reason why = {"use the pprofd command"};
    int error = -EINVAL;
    downloads_open(&invocation.settings);
    if (invocation.command->scope == SCOPE_SERVE)
        error = serve(&invocation.settings, NULL, &why);
    else if (invocation.command->scope == SCOPE_OPEN)
        error = open_operand(&invocation.settings, invocation.operands[0], &why);
    downloads_close();
    return error < 0 ? command_fail(EXIT_FAILURE, &why) : EXIT_SUCCESS;
}
