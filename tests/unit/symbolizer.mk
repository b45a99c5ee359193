sanitized/%/unit/symbolizer: TEST_LDFLAGS = -Wl,--wrap=pages_allocate,--wrap=buffer_append,--wrap=dwarf_new_oom_handler,--wrap=dwarf_child
