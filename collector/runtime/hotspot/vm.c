#include "collector/runtime/hotspot/vm.h"

#include "collector/runtime/symbol_search.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { ENTRIES_MAX = 4096, ENTRY_BYTES_MAX = 64, NAME_BYTES_MAX = 64 };

#define ABSENT UINT64_MAX

/* Where a field may be found. With no member, it is the type's size. A field with several rows has
 * the first that the VM describes. `until` and `since` are the versions that need it, if not all.
 */
static const struct row {
    const char *type;
    const char *member;
    enum vm_field field;
    int since;
    int until;
} rows[] = {
    {"Abstract_VM_Version", "_vm_major_version", .field = VM_VERSION},
    {"JVMFlag", "flags", .field = FLAGS},
    {"JVMFlag", "numFlags", .field = FLAG_COUNT},
    {"JVMFlag", .field = SIZE_OF_FLAG},
    {"JVMFlag", "_name", .field = FLAG_NAME},
    {"JVMFlag", "_addr", .field = FLAG_ADDRESS},
    {"Universe", "_collectedHeap", .field = VM_HEAP},
    {"CollectedHeap", "_total_collections", .field = HEAP_COLLECTIONS},
    {"PerfMemory", "_prologue", .field = PERF_PROLOGUE},
    {"PerfDataPrologue", "accessible", .field = PERF_ACCESSIBLE},
    {"PerfDataPrologue", "entry_offset", .field = PERF_FIRST_ENTRY},
    {"PerfDataPrologue", "used", .field = PERF_USED},
    {"PerfDataEntry", "entry_length", .field = PERF_ENTRY_LENGTH},
    {"PerfDataEntry", "name_offset", .field = PERF_ENTRY_NAME},
    {"PerfDataEntry", "data_offset", .field = PERF_ENTRY_DATA},

    {"CodeCache", "_low_bound", .field = CODE_CACHE_LOW},
    {"CodeCache", "_high_bound", .field = CODE_CACHE_HIGH},
    {"CodeCache", "_heaps", .field = CODE_CACHE_HEAPS},
    {"GrowableArrayBase", "_len", .field = ARRAY_LENGTH},
    {"GenericGrowableArray", "_len", .field = ARRAY_LENGTH},
    {"GrowableArray<int>", "_data", .field = ARRAY_DATA},
    {"CodeHeap", "_memory", .field = CODE_HEAP_MEMORY},
    {"CodeHeap", "_segmap", .field = CODE_HEAP_SEGMENT_MAP},
    {"CodeHeap", "_log2_segment_size", .field = CODE_HEAP_SEGMENT_SHIFT},
    {"VirtualSpace", "_low_boundary", .field = SPACE_LOW},
    {"VirtualSpace", "_high_boundary", .field = SPACE_HIGH},
    {"HeapBlock", .field = SIZE_OF_BLOCK},
    {"HeapBlock::Header", "_used", .field = BLOCK_USED},
    {"StubRoutines", "_call_stub_return_address", .field = CALL_STUB_RETURN},

    {"CodeBlob", "_name", .field = BLOB_NAME},
    {"CodeBlob", "_size", .field = BLOB_SIZE},
    {"CodeBlob", "_frame_size", .field = BLOB_FRAME_WORDS},
    {"CodeBlob", "_frame_complete_offset", .field = BLOB_FRAME_COMPLETE},
    {"CodeBlob", "_code_begin", .field = BLOB_CODE},
    {"CodeBlob", "_code_offset", .field = BLOB_CODE},
    {"CodeBlob", "_data_offset", .field = BLOB_DATA},
    {"CodeBlob", "_mutable_data", BLOB_MUTABLE_DATA, .since = 25},
    {"CodeBlob", "_relocation_size", BLOB_RELOCATION_SIZE, .since = 25},
    {"CompiledMethod", "_method", .field = NMETHOD_METHOD},
    {"nmethod", "_method", .field = NMETHOD_METHOD},
    {"nmethod", "_compile_id", .field = NMETHOD_COMPILE_ID},
    {"nmethod", "_stub_offset", .field = NMETHOD_STUBS},
    {"nmethod", "_exception_offset", .field = NMETHOD_EXCEPTION_HANDLER},
    {"CompiledMethod", "_deopt_handler_begin", .field = NMETHOD_DEOPT_HANDLER},
    {"nmethod", "_deopt_handler_offset", .field = NMETHOD_DEOPT_HANDLER},
    {"CompiledMethod", "_deopt_mh_handler_begin", .field = NMETHOD_DEOPT_MH_HANDLER},
    {"nmethod", "_deopt_mh_handler_offset", .field = NMETHOD_DEOPT_MH_HANDLER},
    {"nmethod", "_orig_pc_offset", .field = NMETHOD_ORIGINAL_PC},
    {"nmethod", "_metadata_offset", NMETHOD_METADATA, .until = 21},
    {"nmethod", "_immutable_data", NMETHOD_IMMUTABLE_DATA, .since = 25},
    {"CompiledMethod", "_scopes_data_begin", .field = NMETHOD_SCOPES},
    {"nmethod", "_scopes_data_offset", .field = NMETHOD_SCOPES},
    {"nmethod", "_scopes_pcs_offset", .field = NMETHOD_PCS},
    {"nmethod", "_dependencies_offset", NMETHOD_PCS_END, .until = 21},
    {"PcDesc", .field = SIZE_OF_PC_DESC},
    {"PcDesc", "_pc_offset", .field = PC_DESC_PC},
    {"PcDesc", "_scope_decode_offset", .field = PC_DESC_SCOPE},

    {"Method", "_constMethod", .field = METHOD_CONST},
    {"ConstMethod", .field = SIZE_OF_CONST_METHOD},
    {"ConstMethod", "_constants", .field = CONST_METHOD_POOL},
    {"ConstMethod", "_constMethod_size", .field = CONST_METHOD_WORDS},
    {"ConstMethod", "_flags", .field = CONST_METHOD_FLAGS},
    {"ConstMethod", "_flags._flags", .field = CONST_METHOD_FLAGS},
    {"ConstMethod", "_code_size", .field = CONST_METHOD_CODE_SIZE},
    {"ConstMethod", "_name_index", .field = CONST_METHOD_NAME},
    {"ConstantPool", .field = SIZE_OF_POOL},
    {"ConstantPool", "_cache", .field = POOL_CACHE},
    {"ConstantPool", "_pool_holder", .field = POOL_HOLDER},
    {"ConstantPool", "_source_file_name_index", POOL_SOURCE_FILE, .since = 17},
    {"InstanceKlass", "_source_file_name_index", CLASS_SOURCE_FILE, .until = 11},
    {"Klass", "_name", .field = CLASS_NAME},
    {"Klass", "_class_loader_data", .field = CLASS_LOADER},
    {"Symbol", "_length", .field = SYMBOL_LENGTH},
    {"Symbol", "_body", .field = SYMBOL_BODY},
    {"ClassLoaderDataGraph", "_head", .field = LOADERS_HEAD},
    {"ClassLoaderData", "_next", .field = LOADER_NEXT},
    {"ClassLoaderData", "_has_class_mirror_holder", .field = LOADER_IS_HIDDEN},
    {"ClassLoaderData", "_is_anonymous", .field = LOADER_IS_HIDDEN},
};

/* One of the exported tables, and where its entries have their parts. */
struct table {
    uint64_t first;
    uint64_t stride;
    uint64_t type_name;
    uint64_t member_name; /* ABSENT in the table of types */
    uint64_t value;
    uint64_t address; /* of a static member, and otherwise null */
};

bool vm_read_string(const struct vm *vm, uint64_t address, char *string, size_t capacity)
{
    const size_t size = process_read(vm->space->memory, address, string, capacity);
    const bool is_ended = memchr(string, '\0', size);
    string[MINIMUM(size, capacity - 1)] = '\0';
    return is_ended;
}

bool vm_object_read(struct vm_object *object, const struct vm *vm, uint64_t address)
{
    object->vm = vm;
    object->size = process_read(vm->space->memory, address, object->bytes, sizeof object->bytes);
    return object->size > 0;
}

static uint64_t number_within(const uint8_t *bytes, size_t size, uint64_t offset, size_t width)
{
    uint64_t value = 0;
    if (offset < size && width <= size - offset)
        memcpy(&value, bytes + offset, width);
    return value;
}

uint64_t vm_object_get(const struct vm_object *object, enum vm_field field, size_t size)
{
    return number_within(object->bytes, object->size, object->vm->fields[field], size);
}

static bool is_wanted(const char *type)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(rows[i].type, type) == 0)
            return true;
    return false;
}

static void take_entry(const char *type, const char *member, uint64_t value, uint64_t found[])
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(rows[i].type, type) == 0 &&
            strcmp(rows[i].member ? rows[i].member : "", member) == 0)
            found[i] = value;
}

static void read_table(const struct vm *vm, const struct table *table, uint64_t found[])
{
    uint64_t last_type = 0;
    char type[NAME_BYTES_MAX], member[NAME_BYTES_MAX] = "";
    uint8_t entry[ENTRY_BYTES_MAX];
    const size_t size = MINIMUM(table->stride, sizeof entry);
    for (size_t i = 0; i < ENTRIES_MAX && vm_read(vm, table->first + i * size, entry, size); i++) {
        const uint64_t type_name = number_within(entry, size, table->type_name, 8);
        const uint64_t member_name = number_within(entry, size, table->member_name, 8);
        const uint64_t address = number_within(entry, size, table->address, 8);
        if (type_name == 0)
            return;
        if (type_name != last_type)
            vm_read_string(vm, type_name, type, sizeof type);
        last_type = type_name;
        if (is_wanted(type) && (table->member_name == ABSENT ||
                                vm_read_string(vm, member_name, member, sizeof member)))
            take_entry(type, member,
                       address ? address : number_within(entry, size, table->value, 8), found);
    }
}

static uint64_t exported(const struct vm *vm, const struct placement *placement, const char *suffix)
{
    char name[NAME_BYTES_MAX];
    (void)snprintf(name, sizeof name, "gHotSpotVM%s", suffix);
    return vm_number(vm, placement_find_export(vm->space, placement, name), sizeof(uint64_t));
}

static void read_tables(struct vm *vm, const struct placement *placement)
{
    const struct table members = {exported(vm, placement, "Structs"),
                                  exported(vm, placement, "StructEntryArrayStride"),
                                  exported(vm, placement, "StructEntryTypeNameOffset"),
                                  exported(vm, placement, "StructEntryFieldNameOffset"),
                                  exported(vm, placement, "StructEntryOffsetOffset"),
                                  exported(vm, placement, "StructEntryAddressOffset")};
    const struct table types = {exported(vm, placement, "Types"),
                                exported(vm, placement, "TypeEntryArrayStride"),
                                exported(vm, placement, "TypeEntryTypeNameOffset"),
                                ABSENT,
                                exported(vm, placement, "TypeEntrySizeOffset"),
                                ABSENT};
    uint64_t found[COUNT_OF(rows)];
    memset(found, 0xff, sizeof found);
    memset(vm->fields, 0xff, sizeof vm->fields);
    read_table(vm, &members, found);
    read_table(vm, &types, found);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (vm->fields[rows[i].field] == ABSENT)
            vm->fields[rows[i].field] = found[i];
}

int vm_describe(struct vm *vm, const struct address_space *space, const struct placement *placement)
{
    *vm = (struct vm){.space = space};
    read_tables(vm, placement);
    vm->version = (int)vm_number(vm, vm->fields[VM_VERSION], sizeof(int32_t));
    if (vm->version <= 0)
        return -EAGAIN;
    /* The tables do not say what a member means, or how frames and streams are laid out. */
    if (vm->version != 11 && vm->version != 17 && vm->version != 21 && vm->version != 25)
        return -ENOTSUP;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (vm->fields[row->field] == ABSENT && vm->version >= row->since &&
            (row->until == 0 || vm->version <= row->until))
            return -EAGAIN;
    if (vm_has_sweeper(vm))
        vm->sweeps = placement_find_variable(space, placement, "_ZN14NMethodSweeper11_traversalsE",
                                             sizeof(uint64_t));
    return 0;
}

bool vm_flag_is_set(const struct vm *vm, const char *name)
{
    const uint64_t count = vm_number(vm, vm->fields[FLAG_COUNT], sizeof(uint64_t));
    uint64_t flag = vm_pointer(vm, 0, FLAGS);
    for (size_t i = 0; i < MINIMUM(count, ENTRIES_MAX); i++, flag += vm->fields[SIZE_OF_FLAG]) {
        char found[NAME_BYTES_MAX];
        if (vm_read_string(vm, vm_pointer(vm, flag, FLAG_NAME), found, sizeof found) &&
            strcmp(found, name) == 0)
            return vm_number(vm, vm_pointer(vm, flag, FLAG_ADDRESS), 1) != 0;
    }
    return false;
}
