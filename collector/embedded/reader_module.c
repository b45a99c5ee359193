/* The entry of tables.so; see reader.h. */
#include "collector/embedded/reader.h"

const struct table_reader *pprofd_tables_module(void)
{
    return table_reader_get();
}
