sanitized/%/unit/table_support: TEST_LDFLAGS = -Wl,--wrap=_U$(host_cpu)_dwarf_search_unwind_table
