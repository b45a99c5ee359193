/* The private program that gathers, names and serves for `pprofd attach` and `pprofd run
 * --supervise`. */
#include "collector/base/own_memory.h"
#include "daemon/descriptors.h"
#include "daemon/gather/attaching.h"
#include "daemon/gather/supervising.h"
#include "daemon/supervise/handshake.h"

#include <string.h>

int main(int count, char **arguments)
{
    descriptors_reserve_standard();
    own_memory_begin();
    if (count == 3 && strcmp(arguments[1], SUPERVISE_ARGUMENT) == 0)
        return gather_supervised((int)strtol(arguments[2], NULL, 10));
    struct invocation invocation;
    invocation_parse_or_exit(arguments, &invocation);
    if (invocation.command->scope == SCOPE_ATTACH)
        return gather_attached(&invocation);
    return command_fail(EXIT_USAGE, &(struct reason){"use the pprofd command"});
}
