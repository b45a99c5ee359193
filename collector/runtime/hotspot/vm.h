/* HotSpot describes its own structures, for debuggers, in tables that libjvm.so exports. This has
 * what is used of them, and reads the process by it. */
#pragma once

#include "collector/unwind/address_space.h"

/* Each is an offset, a static member's address, or a type's size. */
enum vm_field {
    VM_VERSION,
    FLAGS,
    FLAG_COUNT,
    SIZE_OF_FLAG,
    FLAG_NAME,
    FLAG_ADDRESS,
    VM_HEAP,
    HEAP_COLLECTIONS,
    PERF_PROLOGUE,
    PERF_ACCESSIBLE,
    PERF_FIRST_ENTRY,
    PERF_USED,
    PERF_ENTRY_LENGTH,
    PERF_ENTRY_NAME,
    PERF_ENTRY_DATA,

    CODE_CACHE_LOW,
    CODE_CACHE_HIGH,
    CODE_CACHE_HEAPS,
    ARRAY_LENGTH,
    ARRAY_DATA,
    CODE_HEAP_MEMORY,
    CODE_HEAP_SEGMENT_MAP,
    CODE_HEAP_SEGMENT_SHIFT,
    SPACE_LOW,
    SPACE_HIGH,
    SIZE_OF_BLOCK,
    BLOCK_USED,
    CALL_STUB_RETURN,

    BLOB_NAME,
    BLOB_SIZE,
    BLOB_FRAME_WORDS,
    BLOB_FRAME_COMPLETE,
    BLOB_CODE,
    BLOB_DATA,
    BLOB_MUTABLE_DATA,
    BLOB_RELOCATION_SIZE,
    NMETHOD_METHOD,
    NMETHOD_COMPILE_ID,
    NMETHOD_STUBS,
    NMETHOD_EXCEPTION_HANDLER,
    NMETHOD_DEOPT_HANDLER,
    NMETHOD_DEOPT_MH_HANDLER,
    NMETHOD_ORIGINAL_PC,
    NMETHOD_METADATA,
    NMETHOD_IMMUTABLE_DATA,
    NMETHOD_SCOPES,
    NMETHOD_PCS,
    NMETHOD_PCS_END,
    SIZE_OF_PC_DESC,
    PC_DESC_PC,
    PC_DESC_SCOPE,

    METHOD_CONST,
    SIZE_OF_CONST_METHOD,
    CONST_METHOD_POOL,
    CONST_METHOD_WORDS,
    CONST_METHOD_FLAGS,
    CONST_METHOD_CODE_SIZE,
    CONST_METHOD_NAME,
    SIZE_OF_POOL,
    POOL_CACHE,
    POOL_HOLDER,
    POOL_SOURCE_FILE,
    CLASS_SOURCE_FILE,
    CLASS_NAME,
    CLASS_LOADER,
    SYMBOL_LENGTH,
    SYMBOL_BODY,
    LOADERS_HEAD,
    LOADER_NEXT,
    LOADER_IS_HIDDEN,

    VM_FIELD_COUNT
};

struct vm {
    const struct address_space *space;
    int version; /* such as 17; 0 if it is not known */
    uint64_t fields[VM_FIELD_COUNT];
    uint64_t sweeps; /* the address of the sweeper's count of passes, or 0 */
};

/* Reads the tables of the libjvm.so that is at `placement`. -ENOTSUP for a version that is not
 * known, and -EAGAIN if the tables lack something, as they do while the library is being loaded. */
int vm_describe(struct vm *vm, const struct address_space *space,
                const struct placement *placement);

/* A boolean -XX flag. It takes a system call or two for each flag that the VM has. */
bool vm_flag_is_set(const struct vm *vm, const char *name);

/* From 20 on, the collector frees compiled code. Before, a thread of its own did. */
static inline bool vm_has_sweeper(const struct vm *vm)
{
    return vm->version < 20;
}

static inline bool vm_read(const struct vm *vm, uint64_t address, void *bytes, size_t size)
{
    return process_read(vm->space->memory, address, bytes, size) == size;
}

/* An unsigned number of up to 8 bytes; 0 if it cannot be read. */
static inline uint64_t vm_number(const struct vm *vm, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return vm_read(vm, address, &value, size) ? value : 0;
}

/* A member that is a pointer. With an `object` of 0, a static one. */
static inline uint64_t vm_pointer(const struct vm *vm, uint64_t object, enum vm_field field)
{
    return vm_number(vm, object + vm->fields[field], sizeof(uint64_t));
}

/* Ends the string in any case. False if there is none, or it does not fit. */
bool vm_read_string(const struct vm *vm, uint64_t address, char *string, size_t capacity);

/* The start of an object, read in one system call. */
struct vm_object {
    const struct vm *vm;
    size_t size;
    uint8_t bytes[512];
};

bool vm_object_read(struct vm_object *object, const struct vm *vm, uint64_t address);
/* An unsigned member of up to 8 bytes; 0 if it lies beyond what could be read. */
uint64_t vm_object_get(const struct vm_object *object, enum vm_field field, size_t size);
