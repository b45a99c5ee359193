#include "collector/runtime/hotspot/jvm.h"
#include "collector/runtime/hotspot/stream.h"

#include <stdio.h>

enum {
    WORD = sizeof(uint64_t),
    NAME_BYTES = 512,
    HAS_LINE_TABLE = 1,
    LONG_PAIR = 0xff,
    LOADERS_MAX = 1 << 16,
};

/* A Method, as it was just read. Its line table is in the scratch memory. */
struct method_copy {
    struct method method;
    uint64_t loader;
    size_t text_size;
    char text[3 * NAME_BYTES + 2 * NAME_BYTES];
};

/* Java writes a character beyond 16 bits as two surrogates, of three bytes each. */
static void join_surrogates(char *string)
{
    uint8_t *to = (uint8_t *)string;
    for (const uint8_t *from = to; *from;) {
        if (from[0] != 0xed || (from[1] & 0xf0) != 0xa0 || !from[2] || from[3] != 0xed ||
            (from[4] & 0xf0) != 0xb0 || !from[5]) {
            *to++ = *from++;
            continue;
        }
        const uint32_t code = 0x10000 + ((from[1] & 15U) << 16 | (from[2] & 63U) << 10 |
                                         (from[4] & 15U) << 6 | (from[5] & 63U));
        from += 6;
        *to++ = (uint8_t)(0xf0 | code >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *to++ = (uint8_t)(0x80 | (code >> shift & 63));
    }
    *to = '\0';
}

/* A long one is cut. */
static bool read_symbol(const struct vm *vm, uint64_t address, char string[NAME_BYTES])
{
    struct vm_object symbol;
    const uint64_t body = vm->fields[SYMBOL_BODY];
    if (!vm_object_read(&symbol, vm, address) || body >= symbol.size)
        return false;
    const size_t length = MINIMUM(vm_object_get(&symbol, SYMBOL_LENGTH, 2), symbol.size - body);
    (void)snprintf(string, NAME_BYTES, "%.*s", (int)length, (const char *)symbol.bytes + body);
    if (length == 0 || strlen(string) != length)
        return false;
    join_surrogates(string);
    return true;
}

static bool read_constant(const struct vm *vm, uint64_t pool, uint64_t index,
                          char string[NAME_BYTES])
{
    const uint64_t entry = pool + vm->fields[SIZE_OF_POOL] + index * WORD;
    return index != 0 && read_symbol(vm, vm_number(vm, entry, WORD), string);
}

/* The file gets its package's directory, where tools will look for it. A hidden class, such as a
 * lambda's, loses the address that ends its name, which differs from one run to the next. */
static void write_text(struct method_copy *copy, char *class_name, const char *name,
                       const char *file)
{
    char path[2 * NAME_BYTES];
    const char *const slash = strrchr(class_name, '/');
    const int directory_length = slash && file[0] ? (int)(slash + 1 - class_name) : 0;
    (void)snprintf(path, sizeof path, "%.*s%s", directory_length, class_name, file);
    char *const address = strstr(class_name, "+0x");
    if (address)
        *address = '\0';
    for (char *next = class_name; (next = strchr(next, '/'));)
        *next = '.';
    copy->text_size =
        1 + (size_t)snprintf(copy->text, sizeof copy->text, "%s.%s%c%s", class_name, name, 0, path);
}

static bool read_names(const struct vm *vm, const struct vm_object *constant,
                       struct method_copy *copy)
{
    struct vm_object pool, class;
    char class_name[NAME_BYTES], name[NAME_BYTES], file[NAME_BYTES];
    const uint64_t pool_address = vm_object_get(constant, CONST_METHOD_POOL, 8);
    if (!vm_object_read(&pool, vm, pool_address) ||
        !vm_object_read(&class, vm, vm_object_get(&pool, POOL_HOLDER, 8)) ||
        !read_symbol(vm, vm_object_get(&class, CLASS_NAME, 8), class_name) ||
        !read_constant(vm, pool_address, vm_object_get(constant, CONST_METHOD_NAME, 2), name))
        return false;
    const uint64_t file_index = vm->version >= 17 ? vm_object_get(&pool, POOL_SOURCE_FILE, 2)
                                                  : vm_object_get(&class, CLASS_SOURCE_FILE, 2);
    if (!read_constant(vm, pool_address, file_index, file))
        file[0] = '\0';
    copy->method.pool_cache = vm_object_get(&pool, POOL_CACHE, 8);
    copy->loader = vm_object_get(&class, CLASS_LOADER, 8);
    write_text(copy, class_name, name, file);
    return true;
}

/* Each entry moves both numbers on, mostly by so little that one byte holds the two. */
static bool next_line(struct stream *stream, uint32_t *bytecode, uint32_t *line)
{
    const uint8_t pair = stream_byte(stream);
    *bytecode += pair == LONG_PAIR ? stream_signed_number(stream) : pair >> 3U;
    *line += pair == LONG_PAIR ? stream_signed_number(stream) : pair & 7U;
    return pair != 0 && !stream->ran_out;
}

/* The table follows the bytecodes. Returns its size. */
static uint32_t read_lines(struct jvm *jvm, const struct vm_object *constant, uint64_t start,
                           uint64_t limit)
{
    const size_t size = MINIMUM(limit - start, sizeof jvm->scratch);
    if (!(vm_object_get(constant, CONST_METHOD_FLAGS, 1) & HAS_LINE_TABLE) || start >= limit ||
        !vm_read(&jvm->vm, start, jvm->scratch, size))
        return 0;
    struct stream stream = stream_open(&jvm->vm, jvm->scratch, size);
    for (uint32_t bytecode = 0, line = 0; next_line(&stream, &bytecode, &line);)
        continue;
    return stream.ran_out ? 0 : (uint32_t)(stream.next - jvm->scratch);
}

static bool read_method(struct jvm *jvm, uint64_t address, struct method_copy *copy)
{
    const struct vm *const vm = &jvm->vm;
    struct method *const method = &copy->method;
    struct vm_object constant;
    const uint64_t start = vm_pointer(vm, address, METHOD_CONST);
    *method = (struct method){{address, ++jvm->clock}, .tenure.checked_ns = monotonic_ns()};
    if (!vm_object_read(&constant, vm, start) || !read_names(vm, &constant, copy))
        return false;
    method->bytecodes = start + vm->fields[SIZE_OF_CONST_METHOD];
    method->bytecode_count = (uint32_t)vm_object_get(&constant, CONST_METHOD_CODE_SIZE, 2);
    method->lines_size = read_lines(jvm, &constant, method->bytecodes + method->bytecode_count,
                                    start + vm_object_get(&constant, CONST_METHOD_WORDS, 4) * WORD);
    method->fingerprint = hash_word(hash_bytes(copy->text, copy->text_size) + start) +
                          hash_word(hash_bytes(jvm->scratch, method->lines_size) + copy->loader);
    return true;
}

/* New loaders go to the head of the list, so the built-in ones are its last, but for those that
 * stand for one hidden class. */
static void find_built_in_loaders(struct jvm *jvm)
{
    uint64_t last[BUILT_IN_LOADERS] = {0};
    struct vm_object object;
    uint64_t loader = vm_pointer(&jvm->vm, 0, LOADERS_HEAD);
    for (size_t i = 0, count = 0; loader; i++) {
        if (i == LOADERS_MAX || !vm_object_read(&object, &jvm->vm, loader))
            break;
        if (!vm_object_get(&object, LOADER_IS_HIDDEN, 1))
            last[count++ % BUILT_IN_LOADERS] = loader;
        loader = vm_object_get(&object, LOADER_NEXT, 8);
    }
    for (size_t i = 0; i < BUILT_IN_LOADERS; i++)
        jvm->built_in_loaders[i] = loader == 0 && last[i] ? last[i] : UINT64_MAX;
}

/* A class may be unloaded and loaded again at the same address, with another there in between.
 * That takes two collections. */
static bool has_stayed(struct jvm *jvm, const struct method *known, uint64_t loader)
{
    if (known->tenure.alive_ns >= jvm->reuse.classes.quiet_ns ||
        known->tenure.alive_ns >= jvm->reuse.collections.earlier_ns)
        return true;
    if (jvm->built_in_loaders[0] == 0)
        find_built_in_loaders(jvm);
    for (size_t i = 0; i < BUILT_IN_LOADERS; i++)
        if (jvm->built_in_loaders[i] == loader)
            return true;
    return false;
}

static bool refresh(struct jvm *jvm, uint64_t address, struct method *known)
{
    struct method_copy copy;
    struct method *const method = &copy.method;
    if (!read_method(jvm, address, &copy))
        return false;
    reuse_read_counts(&jvm->reuse, &jvm->vm);
    const bool is_alike = known->tag.key == address && known->fingerprint == method->fingerprint;
    const bool is_stored = is_alike && known->edition == jvm->edition;
    const bool is_same = is_alike && has_stayed(jvm, known, copy.loader);
    method->tenure.from_ns = is_same ? known->tenure.from_ns : jvm->reuse.classes.quiet_ns;
    method->tenure.alive_ns = is_same ? known->tenure.alive_ns : 0;
    method->edition = jvm->edition;
    method->text = is_stored ? known->text : jvm_store(jvm, copy.text, copy.text_size);
    method->lines = is_stored ? known->lines : jvm_store(jvm, jvm->scratch, method->lines_size);
    if (!method->text || !method->lines)
        return false;
    jvm->discoveries += !is_alike;
    *known = *method;
    return true;
}

static bool fits(const struct method *method, uint64_t pool_cache)
{
    return pool_cache == 0 || method->pool_cache == pool_cache;
}

struct method *method_find(struct jvm *jvm, uint64_t address, uint64_t pool_cache)
{
    if (address == 0 || address % WORD != 0)
        return NULL;
    struct method *const method = CACHE_FIND(jvm->methods, address, &jvm->clock);
    const bool is_current =
        method->tag.key == address && method->edition == jvm->edition && fits(method, pool_cache) &&
        tenure_is_current(&method->tenure, &jvm->reuse, jvm->reuse.classes.quiet_ns);
    if ((!is_current && !refresh(jvm, address, method)) || !fits(method, pool_cache) ||
        !tenure_had_begun(&method->tenure, &jvm->reuse))
        return NULL;
    tenure_note_alive(&method->tenure, &jvm->reuse);
    return method;
}

/* The entries need not be in order. */
struct place method_place(const struct jvm *jvm, const struct method *method, uint32_t bytecode)
{
    struct stream stream = stream_open(&jvm->vm, jvm->store + method->lines, method->lines_size);
    struct place place = {.text = method->text};
    for (uint32_t start = 0, line = 0, best = 0; next_line(&stream, &start, &line);) {
        if (start == bytecode)
            return (struct place){method->text, line};
        if (start < bytecode && start >= best) {
            best = start;
            place.line = line;
        }
    }
    return place;
}
