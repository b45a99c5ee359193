libruntimes_la_SOURCES += \
	collector/runtime/luajit/frames.c collector/runtime/luajit/frames.h \
	collector/runtime/luajit/interpreter.c collector/runtime/luajit/interpreter.h \
	collector/runtime/luajit/objects.h \
	collector/runtime/luajit/place.c collector/runtime/luajit/place.h \
	collector/runtime/luajit/runtime.c collector/runtime/luajit/runtime.h \
	collector/runtime/luajit/traces.c collector/runtime/luajit/traces.h
