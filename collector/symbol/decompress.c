#include "collector/symbol/decompress.h"

#include "collector/symbol/deadline.h"

#include <errno.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    INPUT_BYTES = 32 << 10,
    OUTPUT_BYTES = 4 << 20, /* between looks at the clock */
    ZLIB_HEADER_BYTES = 2,
    ZLIB_WINDOW_BYTES = 32 << 10,
    /* What inflate leaves in `data_type`. */
    ZLIB_SPARE_BITS = 7,
    ZLIB_IN_LAST_BLOCK = 64,
    ZLIB_AT_BOUNDARY = 128,
    ZSTD_WINDOW_LOG_LEAST = 17,
    ZSTD_WINDOW_LOG_MOST = 27,
};

/* The last boundary between deflate blocks at or before the start of a span. */
struct restart_point {
    uint64_t input;
    uint64_t output;
    unsigned spare_bits; /* of the byte before `input` */
    unsigned window_size;
    uint8_t window[ZLIB_WINDOW_BYTES];
};

struct inflater {
    z_stream stream;
    uint64_t input; /* of the next read */
    uint64_t output;
    uint8_t bytes[INPUT_BYTES];
};

/* Returns how many bytes were read: 0 at the end, and if the file has been cut short. */
static size_t read_input(const struct stored_bytes *stored, uint64_t offset,
                         uint8_t bytes[INPUT_BYTES])
{
    const size_t size =
        MINIMUM(stored->extent.size - MINIMUM(offset, stored->extent.size), INPUT_BYTES);
    return image_read(stored->image, stored->extent.offset + offset, bytes, size) == 0 ? size : 0;
}

static int inflater_start(struct inflater *inflater, const struct stored_bytes *stored,
                          const struct restart_point *point)
{
    inflater->stream = (z_stream){0};
    inflater->input = point ? point->input : ZLIB_HEADER_BYTES;
    inflater->output = point ? point->output : 0;
    uint8_t byte;
    if (image_read(stored->image, stored->extent.offset + inflater->input - 1, &byte, 1) < 0)
        return -EBADMSG;
    if (inflateInit2(&inflater->stream, -MAX_WBITS) != Z_OK)
        return -ENOMEM;
    if (point && point->spare_bits)
        inflatePrime(&inflater->stream, (int)point->spare_bits, byte >> (8 - point->spare_bits));
    if (point && inflateSetDictionary(&inflater->stream, point->window, point->window_size) != Z_OK)
        return -ENOMEM;
    return 0;
}

static void note_boundary(struct inflater *inflater, struct restart_point *point)
{
    point->input = inflater->input - inflater->stream.avail_in;
    point->output = inflater->output;
    point->spare_bits = inflater->stream.data_type & ZLIB_SPARE_BITS;
    inflateGetDictionary(&inflater->stream, point->window, &point->window_size);
}

/* What comes before the span is written over it, and then overwritten. */
static void aim_output(struct inflater *inflater, const struct span *span)
{
    const bool before = inflater->output < span->offset;
    const uint64_t done = before ? 0 : inflater->output - span->offset;
    const uint64_t room = MINIMUM(span->size - done, OUTPUT_BYTES);
    inflater->stream.next_out = span->bytes + done;
    inflater->stream.avail_out =
        (uInt)(before ? MINIMUM(room, span->offset - inflater->output) : room);
}

/* Leaves the last boundary passed in `next`, if that is given. */
static int inflate_span(struct inflater *inflater, const struct stored_bytes *stored,
                        const struct span *span, struct restart_point *next, int64_t deadline_ns)
{
    z_stream *const stream = &inflater->stream;
    const uint64_t end = span->offset + span->size;
    while (inflater->output < end) {
        if (deadline_has_passed(deadline_ns))
            return -ETIME;
        if (stream->avail_in == 0) {
            stream->next_in = inflater->bytes;
            stream->avail_in = (uInt)read_input(stored, inflater->input, inflater->bytes);
            inflater->input += stream->avail_in;
        }
        aim_output(inflater, span);
        const uInt room = stream->avail_out;
        const int status = inflate(stream, Z_BLOCK);
        inflater->output += room - stream->avail_out;
        if (status != Z_OK && !(status == Z_STREAM_END && inflater->output == end))
            return status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
        if (next &&
            (stream->data_type & (ZLIB_AT_BOUNDARY | ZLIB_IN_LAST_BLOCK)) == ZLIB_AT_BOUNDARY)
            note_boundary(inflater, next);
    }
    return 0;
}

/* Point N serves span N + 1, and is made by the first pass over span N. */
static int read_zlib(struct array *points, const struct stored_bytes *stored,
                     const struct span *span, int64_t deadline_ns)
{
    const bool makes_point =
        !span->is_last && span->number == BUFFER_COUNT(points, struct restart_point);
    if (makes_point && array_resize(points, points->size + sizeof(struct restart_point)) < 0)
        return -ENOMEM;
    struct restart_point *const known = points->data;
    const struct restart_point *const start = span->number > 0 ? &known[span->number - 1] : NULL;
    struct restart_point *const next = makes_point ? &known[span->number] : NULL;
    if (next)
        *next = start ? *start : (struct restart_point){.input = ZLIB_HEADER_BYTES};
    struct inflater inflater;
    int result = inflater_start(&inflater, stored, start);
    if (result == 0)
        result = inflate_span(&inflater, stored, span, next, deadline_ns);
    inflateEnd(&inflater.stream);
    if (result < 0 && next)
        points->size -= sizeof(*next);
    return result;
}

/* The library allocates the window that the stream asks for, so it is told how much there is. */
static int start_zstd(struct decompressor *decompressor)
{
    decompressor_close(decompressor);
    const size_t room = budget_room(decompressor->restart_points.budget);
    int window_log = ZSTD_WINDOW_LOG_MOST;
    while (window_log >= ZSTD_WINDOW_LOG_LEAST && (size_t)2 << window_log > room)
        window_log--;
    decompressor->zstd = window_log >= ZSTD_WINDOW_LOG_LEAST ? ZSTD_createDCtx() : NULL;
    if (!decompressor->zstd)
        return -ENOMEM;
    ZSTD_DCtx_setParameter(decompressor->zstd, ZSTD_d_windowLogMax, window_log);
    return 0;
}

static bool charge_zstd(struct decompressor *decompressor)
{
    struct budget *const budget = decompressor->restart_points.budget;
    const size_t size = ZSTD_sizeof_DCtx(decompressor->zstd);
    if (size <= decompressor->zstd_bytes)
        return true;
    if (!budget_take(budget, size - decompressor->zstd_bytes))
        return false;
    decompressor->zstd_bytes = size;
    return true;
}

static int zstd_error(size_t status)
{
    const ZSTD_ErrorCode code = ZSTD_getErrorCode(status);
    return code == ZSTD_error_memory_allocation || code == ZSTD_error_frameParameter_windowTooLarge
               ? -ENOMEM
               : -EBADMSG;
}

static int read_zstd(struct decompressor *decompressor, const struct stored_bytes *stored,
                     const struct span *span, int64_t deadline_ns)
{
    uint8_t bytes[INPUT_BYTES];
    ZSTD_inBuffer input = {bytes, 0, 0};
    ZSTD_outBuffer output = {span->bytes, 0, 0};
    while (output.pos < span->size) {
        if (deadline_has_passed(deadline_ns))
            return -ETIME;
        if (input.pos == input.size)
            input = (ZSTD_inBuffer){bytes, read_input(stored, decompressor->zstd_input, bytes), 0};
        const size_t taken = input.pos, given = output.pos;
        output.size = MINIMUM(span->size, given + OUTPUT_BYTES);
        const size_t status = ZSTD_decompressStream(decompressor->zstd, &output, &input);
        decompressor->zstd_input += input.pos - taken;
        if (ZSTD_isError(status))
            return zstd_error(status);
        if (!charge_zstd(decompressor))
            return -ENOMEM;
        if (input.size == 0 && output.pos == given)
            return -EBADMSG;
    }
    decompressor->zstd_span++;
    return 0;
}

uint64_t decompressor_nearest(const struct decompressor *decompressor,
                              const struct stored_bytes *stored, uint64_t wanted)
{
    if (stored->encoding == ENCODING_ZLIB)
        return MINIMUM(wanted, BUFFER_COUNT(&decompressor->restart_points, struct restart_point));
    return decompressor->zstd_span <= wanted ? decompressor->zstd_span : 0;
}

int decompressor_read(struct decompressor *decompressor, const struct stored_bytes *stored,
                      const struct span *span, int64_t deadline_ns)
{
    if (stored->encoding == ENCODING_ZLIB)
        return read_zlib(&decompressor->restart_points, stored, span, deadline_ns);
    int result = span->number == 0 ? start_zstd(decompressor) : 0;
    if (result == 0)
        result = read_zstd(decompressor, stored, span, deadline_ns);
    if (result < 0)
        decompressor_close(decompressor);
    return result;
}

void decompressor_close(struct decompressor *decompressor)
{
    ZSTD_freeDCtx(decompressor->zstd);
    budget_give_back(decompressor->restart_points.budget, decompressor->zstd_bytes);
    array_trim(&decompressor->restart_points);
    *decompressor = (struct decompressor){.restart_points = decompressor->restart_points};
}

void decompressor_free(struct decompressor *decompressor)
{
    decompressor_close(decompressor);
    array_free(&decompressor->restart_points);
}
