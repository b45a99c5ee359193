#include "collector/runtime/v8/layout.h"

bool v8_layout_read(const struct address_space *space, const struct placement *placement,
                    struct v8_layout *layout)
{
    const struct {
        const char *name;
        uint16_t *value;
        bool is_optional;
    } wanted[] = {
        {"v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE", &layout->shared_type, false},
        {"v8dbg_type_Script__SCRIPT_TYPE", &layout->script_type, false},
        {"v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE", &layout->scope_type, false},
        {"v8dbg_type_Code__CODE_TYPE", &layout->code_type, false},
        {"v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE", &layout->instructions_type,
         layout->version.code_start == 0},
        {"v8dbg_frametype_WasmFrame", &layout->wasm_frame, true},
        {"v8dbg_frametype_JsToWasmFrame", &layout->js_to_wasm_frame, true},
        {"v8dbg_frametype_IrregexpFrame", &layout->regexp_frame, true},
        {"v8dbg_CodeKindBaseline", &layout->baseline_kind, false},
        {"v8dbg_class_BytecodeArray__data__uintptr_t", &layout->bytecode_start, false},
        {"v8dbg_scopeinfo_idx_first_vars", &layout->scope_first_variable, false},
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        const uint64_t address = placement_find_export(space, placement, wanted[i].name);
        int32_t value = 0;
        if (address)
            process_read(space->memory, address, &value, sizeof value);
        if (value <= 0 && !wanted[i].is_optional)
            return false;
        *wanted[i].value = (uint16_t)value;
    }
    return true;
}
