sanitized/%/unit/past: TEST_LDFLAGS = -Wl,--wrap=clock_gettime
