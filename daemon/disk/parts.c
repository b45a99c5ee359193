#include "daemon/disk/parts.h"

#include <errno.h>
#include <zstd.h>

enum { QUICK_LEVEL = 1, THOROUGH_LEVEL = 7 };

int part_make(const struct chunk *chunk, const struct chunk_mark *since, bool is_whole,
              struct buffer *part)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    const int error = chunk_encode(chunk, since, &bytes);
    if (error < 0)
        return error;
    ZSTD_CCtx *const context = ZSTD_createCCtx();
    const bool ready = context && buffer_extend(part, ZSTD_compressBound(bytes.size));
    if (ready) {
        ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel,
                               is_whole ? THOROUGH_LEVEL : QUICK_LEVEL);
        ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
        part->size = ZSTD_compress2(context, part->data, part->size, bytes.data, bytes.size);
    }
    ZSTD_freeCCtx(context);
    return ready && !ZSTD_isError(part->size) ? 0 : -ENOMEM;
}

void part_insert(struct disk *disk, int64_t chunk_id, const struct buffer *part)
{
    sqlite3_stmt *const insert =
        QUERY(disk, "INSERT INTO parts (chunk, data) VALUES (?, ?)", chunk_id);
    sqlite3_bind_blob64(insert, 2, part->data, part->size, SQLITE_STATIC);
    database_finish(disk, insert);
    RUN(disk, "UPDATE chunks SET bytes = bytes + ? WHERE id = ?", (int64_t)part->size, chunk_id);
}

/* A frame says how large it is, so one past the limit is refused before it is expanded. */
static int expand(ZSTD_DCtx *context, const void *part, size_t size, struct buffer *bytes)
{
    const unsigned long long expanded = ZSTD_getFrameContentSize(part, size);
    if (expanded > CHUNK_BYTES_MAX - bytes->size)
        return -EBADMSG;
    void *const room = context ? buffer_extend(bytes, expanded) : NULL;
    if (!room)
        return -ENOMEM;
    return ZSTD_decompressDCtx(context, room, expanded, part, size) == expanded ? 0 : -EBADMSG;
}

bool parts_load(struct disk *disk, int64_t chunk_id, struct chunk *chunk)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    STATEMENT parts = QUERY(disk, "SELECT data FROM parts WHERE chunk = ? ORDER BY id", chunk_id);
    if (!parts)
        return false;
    ZSTD_DCtx *const context = ZSTD_createDCtx();
    int error = 0;
    int64_t stored_bytes = 0;
    while (error == 0 && database_next(disk, parts)) {
        const void *const part = sqlite3_column_blob(parts, 0);
        error =
            part ? expand(context, part, (size_t)sqlite3_column_bytes(parts, 0), &bytes) : -EBADMSG;
        stored_bytes += sqlite3_column_bytes(parts, 0);
    }
    ZSTD_freeDCtx(context);
    /* A chunk that has lost its last parts would decode. */
    if (error == 0 && stored_bytes != RUN(disk, "SELECT bytes FROM chunks WHERE id = ?", chunk_id))
        error = -EBADMSG;
    if (disk->error == -EBADMSG)
        error = database_take_error(disk);
    if (error == 0 && disk->error == 0)
        error = bytes.size > 0 ? chunk_decode(bytes.data, bytes.size, chunk) : -EBADMSG;
    if (error == -ENOMEM)
        database_fail(disk, error, "there is too little memory to read the store %s",
                      disk->directory);
    return error == 0 && disk->error == 0;
}

void parts_delete_chunk(struct disk *disk, int64_t chunk_id)
{
    RUN(disk, "DELETE FROM parts WHERE chunk = ?", chunk_id);
    RUN(disk, "DELETE FROM chunks WHERE id = ?", chunk_id);
}
