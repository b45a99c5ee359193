/* The private program behind `pprofd serve` and `pprofd ps`. */
#include "daemon/command.h"
#include "daemon/serve/listing.h"
#include "daemon/serve/serve.h"

/* It reads the runtime directory, and needs no daemon. */
static int list_services(const struct settings *settings)
{
    struct reason why = {"out of memory"};
    CLEANUP(catalog_free) struct catalog *catalog = catalog_new(settings->runtime_dir);
    if (!catalog || catalog_scan(catalog, &why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    listing_write_table(stdout, catalog);
    const int status = command_finish_output();
    return catalog_describe_gaps(catalog, &why) ? command_fail(status, &why) : status;
}

int main(int count, char **arguments)
{
    (void)count;
    struct invocation invocation;
    invocation_parse_or_exit(arguments, &invocation);
    if (invocation.command->scope == SCOPE_PS)
        return list_services(&invocation.settings);
    struct reason why = {"use the pprofd command"};
    if (invocation.command->scope != SCOPE_SERVE || serve(&invocation.settings, &why) < 0)
        return command_fail(EXIT_FAILURE, &why);
    return EXIT_SUCCESS;
}
