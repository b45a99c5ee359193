sanitized/%/unit/symbolizer: TEST_LDFLAGS = -Wl,--wrap=pages_allocate,--wrap=memory_gauge_spare
