/* Compares the tracer's table with the headers of the PHP on the include path. */
#include "../layout_check.h"

#if __has_include(<main/php.h>)
#include <main/php.h>

#include <Zend/zend_generators.h>

#include "collector/runtime/php/layouts.h"

static void compare_calls(const struct php_layout *layout)
{
    AT(PHP_TABLE_DATA, HashTable, arData);
    AT(0, Bucket, val.value.ptr);
    AT(PHP_MODULE_API, zend_module_entry, zend_api);
    AT(PHP_GLOBALS_BAILOUT, zend_executor_globals, bailout);
    AT(layout->current_call, zend_executor_globals, current_execute_data);
    AT(PHP_CALL_INSTRUCTION, zend_execute_data, opline);
    AT(PHP_CALL_RESULT, zend_execute_data, return_value);
    AT(PHP_CALL_FUNCTION, zend_execute_data, func);
    AT(PHP_CALL_THIS, zend_execute_data, This.value.obj);
    AT(PHP_CALL_INFO, zend_execute_data, This.u1.type_info);
    AT(PHP_CALL_ARGUMENT_COUNT, zend_execute_data, This.u2.num_args);
    AT(PHP_CALL_PREVIOUS, zend_execute_data, prev_execute_data);
    ENDS(PHP_CALL_BYTES, zend_execute_data, prev_execute_data);
    SAME(PHP_CALL_TYPE_MASK, Z_TYPE_MASK);
    SAME(PHP_CALL_TOP, ZEND_CALL_TOP);
    AT(PHP_OBJECT_CLASS, zend_object, ce);
    AT(PHP_GENERATOR_CALL, zend_generator, execute_data);
    AT(PHP_GENERATOR_DELEGATE, zend_generator, node.parent);
    SAME(PHP_TYPE_OBJECT, IS_OBJECT);
}

static void compare_functions(const struct php_layout *layout)
{
    AT(PHP_FUNCTION_TYPE, zend_function, type);
    AT(PHP_FUNCTION_FLAGS, zend_function, common.fn_flags);
    AT(PHP_FUNCTION_NAME, zend_function, common.function_name);
    AT(PHP_FUNCTION_CLASS, zend_function, common.scope);
    SAME(PHP_FUNCTION_INTERNAL, ZEND_INTERNAL_FUNCTION);
    SAME(PHP_FUNCTION_USER, ZEND_USER_FUNCTION);
    SAME(PHP_FUNCTION_EVAL, ZEND_EVAL_CODE);
    SAME(PHP_FUNCTION_IS_CLOSURE, ZEND_ACC_CLOSURE);
    SAME(PHP_FUNCTION_IS_FAKE_CLOSURE, ZEND_ACC_FAKE_CLOSURE);
    AT(layout->function.instruction_count, zend_op_array, last);
    AT(layout->function.instructions, zend_op_array, opcodes);
    AT(layout->function.file, zend_op_array, filename);
    AT(layout->function.first_line, zend_op_array, line_start);
    SAME(layout->names_closures, PHP_VERSION_ID >= 80400);
    AT(PHP_INSTRUCTION_LINE, zend_op, lineno);
    SAME(PHP_INSTRUCTION_BYTES, sizeof(zend_op));
    AT(PHP_CLASS_NAME, zend_class_entry, name);
    SAME(PHP_TYPE_STRING, IS_STRING);
    AT(PHP_STRING_TYPE, zend_string, gc.u.type_info);
    SAME(PHP_STRING_FLAGS, GC_FLAGS_MASK);
    AT(PHP_STRING_HASH, zend_string, h);
    AT(PHP_STRING_LENGTH, zend_string, len);
    AT(PHP_STRING_DATA, zend_string, val);
}

int main(void)
{
    for (size_t i = 0; i < sizeof php_layouts / sizeof php_layouts[0]; i++)
        if (php_layouts[i].api == ZEND_MODULE_API_NO) {
            compare_calls(&php_layouts[i]);
            compare_functions(&php_layouts[i]);
        }
    printf("%d\n", compared);
    return 0;
}
#endif
