#include "collector/runtime/hotspot/jvm.h"

enum {
    WORD = sizeof(uint64_t),
    FREE_SEGMENT = 0xff,
    SEGMENT_MAP_READS_MAX = 256,
    SEGMENT_SHIFT_MAX = 16,
    FRAME_WORDS_MAX = 1 << 20,
};

static void read_heaps(struct jvm *jvm)
{
    const struct vm *const vm = &jvm->vm;
    const uint64_t array = vm_pointer(vm, 0, CODE_CACHE_HEAPS);
    const uint64_t length = vm_number(vm, array + vm->fields[ARRAY_LENGTH], 4);
    const uint64_t data = vm_pointer(vm, array, ARRAY_DATA);
    for (size_t i = 0; i < MINIMUM(length, CODE_HEAPS_MAX); i++) {
        const uint64_t heap = vm_number(vm, data + i * WORD, WORD);
        const uint64_t memory = heap + vm->fields[CODE_HEAP_MEMORY];
        jvm->heaps[i] = (struct code_heap){
            vm_pointer(vm, memory, SPACE_LOW), vm_pointer(vm, memory, SPACE_HIGH),
            vm_pointer(vm, heap + vm->fields[CODE_HEAP_SEGMENT_MAP], SPACE_LOW),
            (uint32_t)vm_number(vm, heap + vm->fields[CODE_HEAP_SEGMENT_SHIFT], 4)};
    }
}

/* One that was read while the VM was making it may lack a part. */
static const struct code_heap *find_heap(const struct jvm *jvm, uint64_t pc)
{
    for (const struct code_heap *heap = jvm->heaps; heap < jvm->heaps + CODE_HEAPS_MAX; heap++)
        if (pc >= heap->start && pc < heap->limit && heap->start && heap->segment_map &&
            heap->segment_shift > 0 && heap->segment_shift <= SEGMENT_SHIFT_MAX)
            return heap;
    return NULL;
}

/* The map has a byte for each segment: how many to go back, or 0 at a block's first. */
static uint64_t find_block(const struct vm *vm, const struct code_heap *heap, uint64_t pc)
{
    uint8_t map[1024];
    uint64_t index = (pc - heap->start) >> heap->segment_shift;
    for (int i = 0; i < SEGMENT_MAP_READS_MAX; i++) {
        const uint64_t first = index - MINIMUM(index, sizeof map - 1);
        if (!vm_read(vm, heap->segment_map + first, map, index - first + 1))
            return 0;
        while (index >= first) {
            const uint8_t hop = map[index - first];
            if (hop == 0)
                return heap->start + (index << heap->segment_shift);
            if (hop == FREE_SEGMENT || hop > index)
                return 0;
            index -= hop;
        }
    }
    return 0;
}

static enum blob_kind kind_of(const char *name)
{
    static const struct {
        const char *name;
        enum blob_kind kind;
    } kinds[] = {{"nmethod", BLOB_COMPILED},
                 {"native nmethod", BLOB_NATIVE_WRAPPER},
                 {"Interpreter", BLOB_INTERPRETER},
                 {"I2C/C2I adapters", BLOB_ADAPTER},
                 {"MethodHandles adapters", BLOB_ADAPTER},
                 {"DeoptimizationBlob", BLOB_DEOPTIMIZER},
                 {"UncommonTrapBlob", BLOB_DEOPTIMIZER}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return kinds[i].kind;
    return BLOB_STUB;
}

/* Up to 21, all of an nmethod is in its blob, and some members are addresses. */
static void take_tables_within(struct blob_header *header, const struct vm_object *object,
                               uint64_t address)
{
    header->deopt_handlers[0] = vm_object_get(object, NMETHOD_DEOPT_HANDLER, 8);
    header->deopt_handlers[1] = vm_object_get(object, NMETHOD_DEOPT_MH_HANDLER, 8);
    header->metadata = address + vm_object_get(object, NMETHOD_METADATA, 4);
    header->scopes = vm_object_get(object, NMETHOD_SCOPES, 8);
    header->pcs = address + vm_object_get(object, NMETHOD_PCS, 4);
    header->pcs_end = address + vm_object_get(object, NMETHOD_PCS_END, 4);
}

static void take_tables_outside(struct blob_header *header, const struct vm_object *object,
                                uint64_t address)
{
    const uint64_t immutable = vm_object_get(object, NMETHOD_IMMUTABLE_DATA, 8);
    header->deopt_handlers[0] = address + vm_object_get(object, NMETHOD_DEOPT_HANDLER, 4);
    header->deopt_handlers[1] = address + vm_object_get(object, NMETHOD_DEOPT_MH_HANDLER, 4);
    header->metadata = vm_object_get(object, BLOB_MUTABLE_DATA, 8) +
                       vm_object_get(object, BLOB_RELOCATION_SIZE, 4);
    header->pcs = immutable + vm_object_get(object, NMETHOD_PCS, 4);
    header->scopes = header->pcs_end = immutable + vm_object_get(object, NMETHOD_SCOPES, 4);
}

static void take_nmethod(struct blob_header *header, const struct vm_object *object,
                         uint64_t address)
{
    header->method = vm_object_get(object, NMETHOD_METHOD, 8);
    header->compile_id = (uint32_t)vm_object_get(object, NMETHOD_COMPILE_ID, 4);
    if (header->kind == BLOB_NATIVE_WRAPPER)
        return;
    header->original_pc = (uint32_t)vm_object_get(object, NMETHOD_ORIGINAL_PC, 4);
    header->stubs = address + vm_object_get(object, NMETHOD_STUBS, 4);
    header->exception_handler = address + vm_object_get(object, NMETHOD_EXCEPTION_HANDLER, 4);
    (object->vm->version >= 25 ? take_tables_outside : take_tables_within)(header, object, address);
}

/* `known` is what was there last, which may save reading the name. */
static bool read_header(const struct vm *vm, uint64_t address, const struct blob_header *known,
                        struct blob_header *header)
{
    struct vm_object object;
    char name[BLOB_NAME_BYTES];
    const size_t block_size = vm->fields[SIZE_OF_BLOCK];
    if (!vm_object_read(&object, vm, address - block_size) || block_size >= object.size ||
        !vm_object_get(&object, BLOCK_USED, 1))
        return false;
    object.size -= block_size;
    memmove(object.bytes, object.bytes + block_size, object.size);

    const bool is_compact = vm->version >= 25;
    const uint64_t words = vm_object_get(&object, BLOB_FRAME_WORDS, 4);
    *header =
        (struct blob_header){.name = vm_object_get(&object, BLOB_NAME, 8),
                             .code = is_compact ? address + vm_object_get(&object, BLOB_CODE, 4)
                                                : vm_object_get(&object, BLOB_CODE, 8),
                             .code_end = address + MINIMUM(vm_object_get(&object, BLOB_DATA, 4),
                                                           vm_object_get(&object, BLOB_SIZE, 4)),
                             .frame_bytes = words <= FRAME_WORDS_MAX ? (uint32_t)words * WORD : 0,
                             .kind = known->kind};
    header->frame_complete =
        header->code + vm_object_get(&object, BLOB_FRAME_COMPLETE, is_compact ? 2 : 4);
    if (header->name != known->name) {
        vm_read_string(vm, header->name, name, sizeof name);
        header->kind = kind_of(name);
    }
    if (blob_is_nmethod(header->kind))
        take_nmethod(header, &object, address);
    return header->name != 0 && header->code > address;
}

bool blob_is_intact(const struct jvm *jvm, const struct blob *blob)
{
    struct blob_header header;
    return read_header(&jvm->vm, blob->tag.key, &blob->header, &header) &&
           memcmp(&header, &blob->header, sizeof header) == 0;
}

/* The VM never frees these. */
static bool is_permanent(const struct blob_header *header)
{
    return header->kind == BLOB_INTERPRETER || header->kind == BLOB_DEOPTIMIZER;
}

static bool read_blob(struct jvm *jvm, uint64_t address, struct blob *blob)
{
    struct blob_header header;
    const int64_t now_ns = monotonic_ns();
    if (!read_header(&jvm->vm, address, &blob->header, &header))
        return false;
    if (blob->tag.key != address || memcmp(&header, &blob->header, sizeof header) != 0) {
        reuse_read_counts(&jvm->reuse, &jvm->vm);
        *blob = (struct blob){{address, ++jvm->clock}, .header = header};
        blob->tenure.from_ns = is_permanent(&header) ? 0 : reuse_code_quiet_ns(&jvm->reuse);
        jvm->discoveries++;
    }
    blob->tenure.checked_ns = now_ns;
    return true;
}

struct blob *blob_at(struct jvm *jvm, uint64_t address)
{
    struct blob *const blob = CACHE_FIND(jvm->blobs, address, &jvm->clock);
    const bool is_current =
        blob->tag.key == address &&
        tenure_is_current(&blob->tenure, &jvm->reuse, reuse_code_quiet_ns(&jvm->reuse));
    return (is_current || read_blob(jvm, address, blob)) &&
                   tenure_had_begun(&blob->tenure, &jvm->reuse)
               ? blob
               : NULL;
}

struct blob *blob_around(struct jvm *jvm, uint64_t pc)
{
    if (!find_heap(jvm, pc))
        read_heaps(jvm);
    const struct code_heap *const heap = find_heap(jvm, pc);
    const uint64_t block = heap ? find_block(&jvm->vm, heap, pc) : 0;
    struct blob *const blob = block ? blob_at(jvm, block + jvm->vm.fields[SIZE_OF_BLOCK]) : NULL;
    return blob && pc >= blob->header.code && pc < blob->header.code_end ? blob : NULL;
}
