sanitized/%/unit/disk_limits: TEST_LDFLAGS = -Wl,--wrap=clock_gettime
