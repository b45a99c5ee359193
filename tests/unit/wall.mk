sanitized/%/unit/wall: TEST_LDFLAGS = -Wl,--wrap=clock_gettime
