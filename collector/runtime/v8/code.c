#include "collector/runtime/v8/code.h"

#include <string.h>

enum {
    CODE_FIELDS_BYTES = 64,
    KIND_MASK = 15,
    REGEXP_KIND = 3,
    INSTRUCTIONS_CODE = 8, /* the offset of an InstructionStream's Code */
    ALIGNMENT = 32,        /* of instructions' starts; some versions have twice that */
    PAGE = 4096,
    CODE_BYTES_MAX = 1 << 20,
    PROLOGUE_BYTES_MAX = 256,
    EPILOGUE_BYTES_MAX = 40,
};

static uint64_t field_at(const uint8_t *fields, size_t offset, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, fields + offset, size);
    return value;
}

static enum v8_code_kind kind_of(const struct v8_layout *layout, uint64_t flags)
{
    const uint64_t kind = flags & KIND_MASK;
    if (kind >= layout->baseline_kind)
        return kind == layout->baseline_kind ? V8_BASELINE_CODE : V8_OPTIMIZED_CODE;
    return kind == REGEXP_KIND ? V8_REGEXP_CODE : V8_STUB_CODE;
}

struct v8_code v8_code_read(struct v8_heap *heap, uint64_t object)
{
    const struct v8_version *const version = &heap->layout.version;
    uint8_t fields[CODE_FIELDS_BYTES];
    if (!v8_is_pointer(object) || !v8_read(heap, object - V8_POINTER_TAG, fields, sizeof fields) ||
        v8_map_type(heap, field_at(fields, 0, V8_WORD)) != heap->layout.code_type)
        return (struct v8_code){0};
    return (struct v8_code){
        .object = object,
        .start = version->code_start ? field_at(fields, version->code_start, V8_WORD)
                                     : object - V8_POINTER_TAG + version->instructions,
        .size = field_at(fields, version->code_size, sizeof(uint32_t)),
        .deoptimization = field_at(fields, version->code_deoptimization, V8_WORD),
        .positions = field_at(fields, version->code_positions, V8_WORD),
        .kind = kind_of(&heap->layout, fields[version->code_flags]),
    };
}

/* The Code of an object in the code space that begins with this word, if one does. */
static struct v8_code code_at(struct v8_heap *heap, uint64_t address, uint64_t word)
{
    const struct v8_layout *const layout = &heap->layout;
    const bool is_separate = layout->version.code_start != 0;
    const uint64_t object = address + V8_POINTER_TAG;
    if (v8_map_type(heap, word) != (is_separate ? layout->instructions_type : layout->code_type))
        return (struct v8_code){0};
    const struct v8_code code =
        v8_code_read(heap, is_separate ? v8_field(heap, object, INSTRUCTIONS_CODE) : object);
    return code.start == address + layout->version.instructions ? code : (struct v8_code){0};
}

/* A function's own pointer to its code will not do: a frame may be running older code, or code that
 * was made for one loop. So this looks backwards for the object's header. */
struct v8_code v8_code_find(struct v8_heap *heap, uint64_t address)
{
    const struct placement *const mapping =
        address_space_find(heap->space, address, heap->space->generation);
    const uint64_t lowest = MAXIMUM(mapping ? mapping->start : 0, address - CODE_BYTES_MAX);
    uint64_t words[PAGE / V8_WORD], page = 0;
    for (uint64_t at = address / ALIGNMENT * ALIGNMENT - heap->layout.version.instructions;
         at >= lowest && at < address; at -= ALIGNMENT) {
        if (page != at / PAGE * PAGE) {
            page = at / PAGE * PAGE;
            if (!v8_read(heap, page, words, sizeof words))
                break;
        }
        const struct v8_code code = code_at(heap, at, words[at % PAGE / V8_WORD]);
        if (code.object)
            return address - code.start < code.size ? code : (struct v8_code){0};
    }
    return (struct v8_code){0};
}

static const uint8_t make_frame[] = {0x55, 0x48, 0x89, 0xe5};  /* push rbp; mov rbp, rsp */
static const uint8_t leave_frame[] = {0x48, 0x8b, 0xe5, 0x5d}; /* mov rsp, rbp; pop rbp */

enum {
    FIXED_PUSHES = 3, /* of the context, the function and the count of arguments; a byte each */
    RETURN = 0xc3,
    RETURN_AND_POP = 0xc2,
};

static bool is_in_prologue(struct v8_heap *heap, const struct v8_code *code, uint64_t address)
{
    uint8_t bytes[PROLOGUE_BYTES_MAX];
    const size_t size = MINIMUM(code->size, sizeof bytes);
    if (address - code->start >= size || !v8_read(heap, code->start, bytes, size))
        return false;
    const uint8_t *const found = memmem(bytes, size, make_frame, sizeof make_frame);
    return found &&
           address - code->start < (size_t)(found - bytes) + sizeof make_frame + FIXED_PUSHES;
}

/* After leaving its frame, a function drops its arguments in one of two ways. The later ends by
 * pushing the return address back from r8 to r15, and returning. */
static bool is_in_epilogue(struct v8_heap *heap, const struct v8_code *code, uint64_t address)
{
    enum { HIGH_REGISTER = 0x41, PUSH = 0x50, REGISTER_MASK = 7 };
    uint8_t bytes[EPILOGUE_BYTES_MAX];
    const size_t size = MINIMUM(address + 1 - code->start, sizeof bytes);
    if (!v8_read(heap, address + 1 - size, bytes, size))
        return false;
    for (size_t end = size; end >= sizeof leave_frame; end--) {
        if (memcmp(bytes + end - sizeof leave_frame, leave_frame, sizeof leave_frame) == 0)
            return true;
        if (end < size && bytes[end - 1] == RETURN && bytes[end - 3] == HIGH_REGISTER &&
            (bytes[end - 2] & ~REGISTER_MASK) == PUSH)
            return false;
    }
    return false;
}

bool v8_code_is_frameless(struct v8_heap *heap, const struct v8_code *code, uint64_t address)
{
    return is_in_prologue(heap, code, address) || is_in_epilogue(heap, code, address);
}

bool v8_is_deoptimization_exit(struct v8_heap *heap, uint64_t address)
{
    static const uint8_t call_near_root[] = {0x41, 0xff, 0x55}; /* call [r13 + a byte] */
    uint8_t bytes[sizeof call_near_root];
    return v8_read(heap, address, bytes, sizeof bytes) &&
           memcmp(bytes, call_near_root, sizeof bytes) == 0;
}

int v8_return_address_offset(struct v8_heap *heap, uint64_t address)
{
    uint8_t bytes[1 + sizeof make_frame];
    if (!v8_read(heap, address - 1, bytes, sizeof bytes))
        return -1;
    if (memcmp(bytes, make_frame, sizeof make_frame) == 0)
        return V8_WORD;
    return bytes[1] == RETURN || bytes[1] == RETURN_AND_POP ||
                   memcmp(bytes + 1, make_frame, sizeof make_frame) == 0
               ? 0
               : -1;
}
