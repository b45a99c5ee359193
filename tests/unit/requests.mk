sanitized/%/unit/requests: TEST_LDFLAGS = -Wl,--wrap=clock_gettime
