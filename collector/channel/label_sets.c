/* Finding the set that results from a change. A program makes the same few changes over and over,
 * so each is remembered, and checked against the set's own text when it is used again. */
#include "collector/channel/label_sets.h"

#include <errno.h>
#include <string.h>

enum {
    /* The last of the room is for sets that say what overflowed. */
    RESERVED_SETS = 256,
    RESERVED_BYTES = 64 << 10,
    /* Stands in when not even those fit. It has its own place, after set 0's NUL. */
    LAST_RESORT_SET = LABEL_SETS_MAX - 1,
    FIRST_OFFSET = 32,
};

#define OVERFLOW "[overflow]"
static const char last_resort[] = "labels=" OVERFLOW "\n";

struct text {
    const char *bytes;
    size_t size;
};

/* A word of `changes`. */
union change {
    struct {
        uint16_t from;
        uint16_t to;
        uint16_t line; /* where the key is in the text of `to`; or of `from`, for a removal */
        uint8_t key_size;
        uint8_t value_size;
    };
    uint64_t word;
};

static inline uint64_t mix(uint64_t hash, struct text text)
{
    uint64_t word = 0;
    size_t at = 0;
    if (text.size < sizeof word) {
        for (; at < text.size; at++)
            word = word << 8 | (uint8_t)text.bytes[at];
        return (hash ^ word) * 0x9e3779b97f4a7c15U;
    }
    for (; at + sizeof word < text.size; at += sizeof word) {
        memcpy(&word, text.bytes + at, sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    memcpy(&word, text.bytes + text.size - sizeof word, sizeof word);
    return (hash ^ word) * 0x9e3779b97f4a7c15U;
}

static bool equals(struct text text, const char *other)
{
    return strlen(other) == text.size && memcmp(text.bytes, other, text.size) == 0;
}

static bool is_valid_key(struct text key)
{
    static const char *const taken[] = {"thread", "pid", "state", "bytes", "labels"};
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        if (equals(key, taken[i]))
            return false;
    for (size_t i = 0; i < key.size; i++)
        if ((uint8_t)key.bytes[i] < ' ' || key.bytes[i] == '\x7f' || key.bytes[i] == '=')
            return false;
    return key.size > 0 && key.size <= LABEL_KEY_MAX && strncmp(key.bytes, "pprof::", 7) != 0;
}

static bool comes_before(struct text left, struct text right)
{
    const int order = memcmp(left.bytes, right.bytes, MINIMUM(left.size, right.size));
    return order < 0 || (order == 0 && left.size < right.size);
}

bool label_text_is_sound(const char *text)
{
    struct text previous = {"", 0};
    for (int count = 1; *text; count++) {
        const size_t line_size = strcspn(text, "\n");
        const struct text key = {text, strcspn(text, "=")};
        if (count > LABELS_MAX || !text[line_size] || key.size + 1 >= line_size ||
            !(is_valid_key(key) || equals(key, "labels")) || !comes_before(previous, key))
            return false;
        previous = key;
        text += line_size + 1;
    }
    return true;
}

static bool claim(_Atomic uint32_t *counter, uint32_t amount, uint32_t limit, uint32_t *first)
{
    *first = *counter;
    while (*first + amount <= limit)
        if (atomic_compare_exchange_weak(counter, first, *first + amount))
            return true;
    return false;
}

/* Returns its number, or 0 when there is no room. */
static uint32_t add(struct label_sets *sets, struct text text, bool reserved)
{
    const uint32_t sets_max = LAST_RESORT_SET - 1 - (reserved ? 0 : RESERVED_SETS);
    const uint32_t bytes_max = LABEL_TEXT_BYTES - FIRST_OFFSET - (reserved ? 0 : RESERVED_BYTES);
    uint32_t number, offset;
    if (sets->count >= sets_max ||
        !claim(&sets->used, (uint32_t)text.size + 1, bytes_max, &offset) ||
        !claim(&sets->count, 1, sets_max, &number))
        return 0;
    memcpy(sets->text + FIRST_OFFSET + offset, text.bytes, text.size);
    atomic_store_explicit(&sets->offsets[number + 1], FIRST_OFFSET + offset, memory_order_release);
    return number + 1;
}

/* Two threads that add one text at once waste a number, and agree on the winner's. */
static int intern(struct label_sets *sets, struct text text, bool reserved, uint32_t *set)
{
    uint32_t added = 0;
    for (uint64_t slot = hash_word(mix(0, text)); text.size > 0; slot++) {
        _Atomic uint16_t *const place = &sets->by_text[slot % COUNT_OF(sets->by_text)];
        uint16_t found = *place;
        if (found == 0 && added == 0 && (added = add(sets, text, reserved)) == 0)
            return -ENOSPC;
        if (found == 0 && atomic_compare_exchange_strong(place, &found, (uint16_t)added))
            found = (uint16_t)added;
        if (equals(text, label_sets_text(sets, found))) {
            *set = found;
            return 0;
        }
    }
    *set = 0;
    return 0;
}

/* Lines are in order of key, so that equal sets have equal text. Returns the first that does not
 * come before the key. */
static const char *find_line(const char *line, struct text key, bool *present)
{
    for (; *line; line = strchr(line, '\n') + 1) {
        const size_t size = strcspn(line, "=");
        const int order = memcmp(line, key.bytes, MINIMUM(size, key.size));
        *present = order == 0 && size == key.size;
        if (order > 0 || (order == 0 && size >= key.size))
            return line;
    }
    *present = false;
    return line;
}

static int count_lines(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += *text == '\n';
    return count;
}

static int make(struct label_sets *sets, union change *change, struct text key, struct text value,
                bool reserved)
{
    const char *const old = label_sets_text(sets, change->from);
    bool present;
    const char *const line = find_line(old, key, &present);
    if (!present && value.size > 0 && count_lines(old) >= LABELS_MAX)
        return -E2BIG;

    char bytes[LABEL_SET_BYTES_MAX];
    char *end = mempcpy(bytes, old, (size_t)(line - old));
    if (value.size > 0) {
        end = mempcpy(end, key.bytes, key.size);
        *end++ = '=';
        for (size_t i = 0; i < value.size; i++)
            *end++ = (char)(value.bytes[i] == '\n' ? ' ' : value.bytes[i]);
        *end++ = '\n';
    }
    end = stpcpy(end, present ? strchr(line, '\n') + 1 : line);
    uint32_t set = 0;
    const int error = intern(sets, (struct text){bytes, (size_t)(end - bytes)}, reserved, &set);
    change->to = (uint16_t)set;
    change->line = (uint16_t)(line - old);
    return error;
}

static uint32_t use_last_resort(struct label_sets *sets)
{
    /* It reads as no labels until whoever came first has written it. */
    uint32_t unset = 0;
    if (atomic_compare_exchange_strong(&sets->offsets[LAST_RESORT_SET], &unset, FIRST_OFFSET - 1)) {
        memcpy(sets->text + 1, last_resort, sizeof last_resort);
        atomic_store_explicit(&sets->offsets[LAST_RESORT_SET], 1, memory_order_release);
    }
    return LAST_RESORT_SET;
}

__attribute__((noinline)) static int change_slowly(struct label_sets *sets, uint32_t *set,
                                                   struct text key, struct text value,
                                                   _Atomic uint64_t *memory)
{
    if (!is_valid_key(key))
        return -EINVAL;
    union change change = {
        .from = (uint16_t)*set, .key_size = (uint8_t)key.size, .value_size = (uint8_t)value.size};
    const int error =
        value.size > LABEL_VALUE_MAX ? -E2BIG : make(sets, &change, key, value, value.size == 0);
    if (error == 0) {
        /* A removal that removed nothing has no line to be checked against. */
        if (value.size > 0 || change.to != change.from)
            atomic_store_explicit(memory, change.word, memory_order_release);
        *set = change.to;
        return 0;
    }
    sets->overflows++;
    const struct text overflow = {OVERFLOW, strlen(OVERFLOW)};
    *set = value.size > 0 && make(sets, &change, key, overflow, true) == 0 ? change.to
                                                                           : use_last_resort(sets);
    return error;
}

int label_sets_change(struct label_sets *sets, uint32_t *set, const char *key, const char *value)
{
    if (!key)
        return -EINVAL;
    const struct text name = {key, strlen(key)},
                      text = {value ? value : "", value ? strlen(value) : 0};
    const uint64_t hash = mix(mix(*set, name) >> 16, text);
    _Atomic uint64_t *const memory = &sets->changes[(hash >> 48) % LABEL_CHANGES];
    const union change change = {.word = atomic_load_explicit(memory, memory_order_acquire)};
    if (change.from == *set && change.key_size == name.size && change.value_size == text.size &&
        name.size > 0) {
        const char *const line = label_sets_text(sets, text.size ? change.to : *set) + change.line;
        if (memcmp(line, key, name.size) == 0 &&
            memcmp(line + name.size + 1, text.bytes, text.size) == 0) {
            *set = change.to;
            return 0;
        }
    }
    return change_slowly(sets, set, name, text, memory);
}
