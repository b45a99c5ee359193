#include "collector/embedded/reader.h"

#include "collector/base/explain.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/host_symbol.h"
#include "collector/embedded/namespace/loader.h"

#include <errno.h>

extern void *__libc_malloc(size_t size);

/* The C library's allocator is known to be safe for threads. Any other might not be. */
bool reader_may_load_late(void)
{
    return host_symbol("malloc") == __libc_malloc;
}

int reader_load(struct reader *reader, struct reason *why)
{
    if (reader->loaded)
        return 0;
    struct reason cause;
    const struct table_reader *(*const get)(void) = namespace_load(
        reader->agent->host.module_directory, "tables.so", TABLES_MODULE_SYMBOL, &cause);
    if (!get)
        return explain(why, -ENOENT, "cannot load the unwinder: %s", cause.text);
    reader->loaded = get();
    return reader->loaded ? 0 : explain_errno(why, -ENOMEM, "cannot load the unwinder");
}

void reader_require(struct reader *reader)
{
    struct reason why;
    if (reader->loaded || reader->failed || reader_load(reader, &why) == 0)
        return;
    reader->failed = true;
    agent_say(reader->agent, why.text);
}

bool reader_is_loaded(const struct reader *reader)
{
    return reader->loaded != NULL;
}

int reader_learn(struct reader *reader, const struct unwind_tables *tables, uint64_t address,
                 rule_receiver *receive, void *context)
{
    reader_require(reader);
    if (!reader->loaded)
        return -EINVAL;
    namespace_enter();
    const int error = reader->loaded->learn(tables, address, receive, context);
    if (error == -ENOTSUP && !reader->warned)
        agent_say(reader->agent, "stacks will be incomplete: " TABLES_MISREAD_TEXT);
    reader->warned |= error == -ENOTSUP;
    return error;
}

int reader_step(struct reader *reader, const struct unwind_tables *tables, struct cursor *cursor,
                struct stack_view *stack)
{
    if (!reader->loaded)
        return MARKER_BAD_UNWIND_INFO;
    namespace_enter();
    return reader->loaded->step(tables, cursor, stack);
}
