/* Any bytes as a chunk, such as a service could send: into a store, and out again as profiles. */
#include "collector/base/clock.h"
#include "daemon/serve/idle.h"
#include "proto/chunk_bytes.h"
#include "tests/unit/support/made_up_news.h"
#include "tests/unit/support/stored_profiles.h"

#include <string.h>

static void check_round_trip(const struct chunk *chunk)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    CLEANUP(chunk_free) struct chunk again = {0};
    if (chunk_encode(chunk, &(struct chunk_mark){0}, &bytes) < 0 ||
        chunk_decode(bytes.data, bytes.size, &again) < 0)
        abort();
    for (enum chunk_table table = 0; table < CHUNK_TABLE_COUNT; table++) {
        const struct buffer *const rows = &chunk->rows[table];
        if (rows->size != again.rows[table].size ||
            (rows->size > 0 && memcmp(rows->data, again.rows[table].data, rows->size) != 0))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    if (chunk_decode(data, size, &chunk) < 0)
        return 0;
    check_round_trip(&chunk);
    if (chunk_count(&chunk, CHUNK_STATES) == 0)
        return 0;
    struct made_up_store store;
    made_up_store_open(&store, 1 << 30, 1);
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    /* Enough for a roll-up. Whatever it says, it must not stop the recording of others. */
    for (int i = 0; i < 7; i++)
        disk_writer_add(writer, &chunk);
    CLEANUP(idle_free) struct idle idle = {0};
    for (int64_t now_ns = 0; now_ns < 20 * SECOND_NS; now_ns += 10 * SECOND_NS) {
        CLEANUP(chunk_free) struct chunk repeated = {0};
        idle_take_news(&idle, &chunk, now_ns);
        disk_writer_add(writer, &chunk);
        if (idle_repeat(&idle, now_ns + 5 * SECOND_NS, &repeated))
            disk_writer_add(writer, &repeated);
    }
    disk_writer_close(writer, RUN_ENDED, 0);
    if (store.said[0])
        abort();
    stored_profiles_read_all(store.disk);
    made_up_store_remove(&store);
    return 0;
}
