#include "collector/embedded/reader.h"

#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/host_symbol.h"
#include "collector/embedded/namespace/loader.h"

#include <errno.h>

extern void *__libc_malloc(size_t size);

static const struct table_reader *_Atomic loaded;

/* The C library's allocator is known to be safe for threads. Any other might not be. */
bool reader_can_wait(void)
{
    return host_symbol("malloc") == __libc_malloc;
}

int reader_load(struct reason *why)
{
    if (loaded)
        return 0;
    struct reason cause;
    const struct table_reader *(*const get)(void) =
        namespace_load(agent.host.module_directory, "tables.so", TABLES_MODULE_SYMBOL, &cause);
    if (!get)
        return explain(why, -ENOENT, "cannot load the unwinder: %s", cause.text);
    loaded = get();
    return loaded ? 0 : explain_errno(why, -ENOMEM, "cannot load the unwinder");
}

void reader_require(void)
{
    static bool failed;
    struct reason why;
    if (loaded || failed || reader_load(&why) == 0)
        return;
    failed = true;
    agent_say(why.text);
}

bool reader_is_loaded(void)
{
    return loaded != NULL;
}

static int learn(const struct unwind_tables *tables, uint64_t address, rule_receiver *receive,
                 void *context)
{
    reader_require();
    if (!loaded)
        return -EINVAL;
    namespace_enter();
    static bool told;
    const int error = loaded->learn(tables, address, receive, context);
    if (error == -ENOTSUP && !told)
        agent_say("stacks will be incomplete: " TABLES_MISREAD_TEXT);
    told |= error == -ENOTSUP;
    return error;
}

static int step(const struct unwind_tables *tables, struct cursor *cursor, struct stack_view *stack)
{
    if (!loaded)
        return MARKER_BAD_UNWIND_INFO;
    namespace_enter();
    return loaded->step(tables, cursor, stack);
}

const struct table_reader reader_on_demand = {learn, step};
