/* From a file's bytes to a checked message, in bounded time and memory. */
#include "proto/pprof_message.h"

#include "collector/base/explain.h"

#include <errno.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

/* Two bytes of a file can unpack to over a hundred, so its size alone bounds too little. */
#define UNPACKED_BYTES_MAX (512 * MIB)
enum { MALLOC_OVERHEAD = 16, INFLATE_BYTES = 64 << 10, SNIFFED_BYTES = 64 };

static bool starts_with(const void *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool is_gzip(const void *bytes, size_t size)
{
    return starts_with(bytes, size, "\x1f\x8b");
}

/* Members that follow one another read as one, as for gzip itself. */
static int inflate_all(const void *bytes, size_t size, struct buffer *plain, struct reason *why)
{
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)size};
    int status = inflateInit2(&stream, 16 + MAX_WBITS);
    while (status == Z_OK && plain->size <= PPROF_FILE_BYTES_MAX) {
        stream.avail_out = INFLATE_BYTES;
        stream.next_out = buffer_extend(plain, INFLATE_BYTES);
        if (!stream.next_out) {
            status = Z_MEM_ERROR;
            break;
        }
        do {
            status = inflate(&stream, Z_NO_FLUSH);
        } while (status == Z_STREAM_END && is_gzip(stream.next_in, stream.avail_in) &&
                 inflateReset(&stream) == Z_OK);
        plain->size -= stream.avail_out;
    }
    inflateEnd(&stream);
    if (plain->size > PPROF_FILE_BYTES_MAX)
        return explain(why, -EFBIG, "is over the limit of %zu MiB for a profile once decompressed",
                       PPROF_FILE_BYTES_MAX / MIB);
    if (status == Z_MEM_ERROR)
        return -ENOMEM;
    if (status == Z_BUF_ERROR)
        return explain(why, -EBADMSG, "is truncated: its gzip data ends early");
    if (status != Z_STREAM_END || stream.avail_in > 0)
        return explain(why, -EBADMSG, "is damaged: its gzip data is not valid");
    return 0;
}

static void *allocate_counted(void *context, size_t size)
{
    size_t *const used = context;
    *used += size + MALLOC_OVERHEAD;
    return *used > UNPACKED_BYTES_MAX ? NULL : malloc(size);
}

static void release(void *context, void *pointer)
{
    (void)context;
    free(pointer);
}

void pprof_message_free(Pprofd__Profile **message)
{
    if (*message)
        pprofd__profile__free_unpacked(*message, &(ProtobufCAllocator){.free = release});
    *message = NULL;
}

static int refuse_contents(const uint8_t *bytes, size_t size, struct reason *why)
{
    bool is_text = true;
    for (size_t i = 0; i < MINIMUM(size, SNIFFED_BYTES); i++)
        is_text &= bytes[i] >= ' ' || (bytes[i] >= '\t' && bytes[i] <= '\r');
    if (starts_with(bytes, size, "SQLite format"))
        return explain(why, -EBADMSG, "is not a pprof profile: for a store, give its folder");
    if (starts_with(bytes, size, "\177ELF"))
        return explain(why, -EBADMSG, "is not a pprof profile: it is a program");
    return explain(why, -EBADMSG, "is not a pprof profile%s",
                   is_text ? ": it is text, and only the binary format is read"
                           : ", or is truncated or damaged");
}

static bool has_string(const Pprofd__Profile *message, int64_t index)
{
    return (uint64_t)index < message->n_string_table;
}

static bool has_type(const Pprofd__Profile *message, const Pprofd__ValueType *type)
{
    return !type || (has_string(message, type->type) && has_string(message, type->unit));
}

static bool has_every_string(const Pprofd__Profile *message)
{
    bool valid = has_type(message, message->period_type) &&
                 has_string(message, message->default_sample_type) &&
                 has_string(message, message->drop_frames) &&
                 has_string(message, message->keep_frames);
    for (size_t i = 0; i < message->n_sample_type; i++)
        valid &= has_type(message, message->sample_type[i]);
    for (size_t i = 0; i < message->n_comment; i++)
        valid &= has_string(message, message->comment[i]);
    for (size_t i = 0; i < message->n_mapping; i++)
        valid &= has_string(message, message->mapping[i]->filename) &&
                 has_string(message, message->mapping[i]->build_id);
    for (size_t i = 0; i < message->n_function; i++)
        valid &= has_string(message, message->function[i]->name) &&
                 has_string(message, message->function[i]->system_name) &&
                 has_string(message, message->function[i]->filename);
    for (size_t i = 0; i < message->n_sample; i++)
        for (size_t j = 0; j < message->sample[i]->n_label; j++) {
            const Pprofd__Label *const label = message->sample[i]->label[j];
            valid &= has_string(message, label->key) && has_string(message, label->str) &&
                     has_string(message, label->num_unit);
        }
    return valid;
}

static int check(const Pprofd__Profile *message, struct reason *why)
{
    if (message->n_string_table == 0)
        return explain(why, -EBADMSG, "is not a pprof profile, or is truncated: it has no strings");
    if (message->string_table[0][0] != '\0')
        return explain(why, -EBADMSG, "is damaged: its first string is not the empty one");
    if (!has_every_string(message))
        return explain(why, -EBADMSG, "is damaged: it refers to a string that it does not have");
    for (size_t i = 0; i < message->n_sample; i++)
        if (message->sample[i]->n_value != message->n_sample_type)
            return explain(why, -EBADMSG, "is damaged: a sample has %zu values for %zu types",
                           message->sample[i]->n_value, message->n_sample_type);
    return 0;
}

int pprof_message_unpack(const void *bytes, size_t size, Pprofd__Profile **message,
                         struct reason *why)
{
    CLEANUP(buffer_free) struct buffer plain = {0};
    if (is_gzip(bytes, size)) {
        const int error = inflate_all(bytes, size, &plain, why);
        if (error < 0)
            return error;
        bytes = plain.data;
        size = plain.size;
    }
    if (size == 0)
        return explain(why, -EBADMSG, "is empty");
    size_t used = 0;
    CLEANUP(pprof_message_free)
    Pprofd__Profile *unpacked = pprofd__profile__unpack(
        &(ProtobufCAllocator){allocate_counted, release, &used}, size, bytes);
    if (used > UNPACKED_BYTES_MAX)
        return explain(why, -EFBIG, "is over the limit of %zu MiB of memory for reading a profile",
                       UNPACKED_BYTES_MAX / MIB);
    if (!unpacked || unpacked->n_sample_type == 0)
        return refuse_contents(bytes, size, why);
    const int error = check(unpacked, why);
    if (error == 0) {
        *message = unpacked;
        unpacked = NULL;
    }
    return error;
}
