/* Any bytes as a store's database: read, and then written to. */
#include "tests/unit/support/made_up_news.h"
#include "tests/unit/support/stored_profiles.h"

#include <fcntl.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct made_up_store store;
    char path[128];
    made_up_store_open(&store, 1 << 30, 86400);
    (void)snprintf(path, sizeof path, "%s/profiles.db", store.directory);
    const int fd = open(path, O_WRONLY | O_CREAT, 0600);
    if (buffer_write(&(struct buffer){.data = (void *)data, .size = size}, fd) < 0)
        abort();
    close(fd);

    struct disk *reader;
    struct reason why;
    if (disk_open(store.directory, &reader, &why) == 0) {
        stored_profiles_read_all(reader);
        disk_close(reader);
    }
    CLEANUP(chunk_free) struct chunk news = {0};
    made_up_state(&news, 1700030000, 1700030001, 0, true);
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 9);
    disk_writer_add(writer, &news);
    disk_writer_close(writer, RUN_ENDED, 0);
    made_up_store_remove(&store);
    return 0;
}
