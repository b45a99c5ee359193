sanitized/%/unit/symbolizer: TEST_LDFLAGS = \
	-Wl,--wrap=clock_gettime,--wrap=pages_allocate,--wrap=memory_gauge_spare
