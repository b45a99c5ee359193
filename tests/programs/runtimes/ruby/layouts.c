/* layouts MAJOR MINOR prints the tracer's table for a version. Each line has a value, and then what
 * it is in Ruby's sources: a member of a type, a type alone for its size, or a constant. */
#include "collector/runtime/ruby/layouts.h"

#include <stdio.h>

static void show(size_t value, const char *what)
{
    printf("%zu %s\n", value, what);
}

static void show_frames(const struct ruby_layout *layout)
{
    show(RUBY_THREAD_VM, "struct rb_thread_struct vm");
    show(layout->thread_context, "struct rb_thread_struct ec");
    show(RUBY_CONTEXT_STACK, "rb_execution_context_t vm_stack");
    show(RUBY_CONTEXT_STACK_WORDS, "rb_execution_context_t vm_stack_size");
    show(RUBY_CONTEXT_FRAME, "rb_execution_context_t cfp");
    show(RUBY_CONTEXT_TAG, "rb_execution_context_t tag");
    show(RUBY_CONTEXT_THREAD, "rb_execution_context_t thread_ptr");
    show(layout->machine_stack, "rb_execution_context_t machine.stack_start");
    show(layout->machine_stack + RUBY_MACHINE_STACK_SIZE,
         "rb_execution_context_t machine.stack_maxsize");
    show(layout->frame_bytes, "rb_control_frame_t");
    show(RUBY_FRAME_PC, "rb_control_frame_t pc");
    show(RUBY_FRAME_ISEQ, "rb_control_frame_t iseq");
    show(RUBY_FRAME_ENVIRONMENT, "rb_control_frame_t ep");
    show(RUBY_ENVIRONMENT_IS_OUTERMOST, "VM_ENV_FLAG_LOCAL");
    show(RUBY_KIND_METHOD, "VM_FRAME_MAGIC_METHOD");
    show(RUBY_KIND_BLOCK, "VM_FRAME_MAGIC_BLOCK");
    show(RUBY_KIND_C_METHOD, "VM_FRAME_MAGIC_CFUNC");
}

static void show_code(const struct ruby_layout *layout)
{
    show(RUBY_ISEQ_BODY, "rb_iseq_t body");
    show(RUBY_BODY_TYPE, "struct rb_iseq_constant_body type");
    show(RUBY_BODY_WORDS, "struct rb_iseq_constant_body iseq_size");
    show(RUBY_BODY_INSTRUCTIONS, "struct rb_iseq_constant_body iseq_encoded");
    show(RUBY_BODY_PATH, "struct rb_iseq_constant_body location.pathobj");
    show(RUBY_BODY_LABEL, "struct rb_iseq_constant_body location.label");
    show(layout->body.lines, "struct rb_iseq_constant_body insns_info");
    show(layout->body.parent, "struct rb_iseq_constant_body parent_iseq");
    show(layout->body.local, "struct rb_iseq_constant_body local_iseq");
    show(RUBY_METHOD_BYTES, "rb_callable_method_entry_t");
    show(RUBY_METHOD_DEFINITION, "rb_callable_method_entry_t def");
    show(RUBY_METHOD_OWNER, "rb_callable_method_entry_t owner");
    show(RUBY_DEFINITION_BYTES, "struct rb_method_definition_struct");
    show(RUBY_DEFINITION_ISEQ, "struct rb_method_definition_struct body");
    show(RUBY_DEFINITION_NAME, "struct rb_method_definition_struct original_id");
    show(RUBY_DEFINITION_SERIAL, "struct rb_method_definition_struct method_serial");
    show(RUBY_DEFINED_IN_RUBY, "VM_METHOD_TYPE_ISEQ");
    show(RUBY_STRING_POINTER, "struct RString as.heap.ptr");
    show(layout->embedded_string, "struct RString as.embed.ary");
    show(RUBY_ARRAY_POINTER, "struct RArray as.heap.ptr");
}

int main(int count, char **arguments)
{
    for (size_t i = 0; count == 3 && i < COUNT_OF(ruby_layouts); i++) {
        const struct ruby_layout *const layout = &ruby_layouts[i];
        if (layout->major != strtol(arguments[1], NULL, 10) ||
            layout->minor != strtol(arguments[2], NULL, 10))
            continue;
        printf("page %d %d %d\n", layout->page.bits, layout->page.flags, layout->page.marks);
        show_frames(layout);
        show_code(layout);
        return 0;
    }
    return 1;
}
