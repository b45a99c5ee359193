libruntimes_la_SOURCES += \
	collector/runtime/generated/code_map.c collector/runtime/generated/code_map.h \
	collector/runtime/generated/gdb_jit.c collector/runtime/generated/gdb_jit.h \
	collector/runtime/generated/gdb_object.c collector/runtime/generated/gdb_object.h \
	collector/runtime/generated/perf_map.c collector/runtime/generated/perf_map.h \
	collector/runtime/generated/runtime.c collector/runtime/generated/runtime.h \
	collector/runtime/generated/sample_time.h
