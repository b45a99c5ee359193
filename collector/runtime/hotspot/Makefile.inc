libruntimes_la_SOURCES += \
	collector/runtime/hotspot/blobs.c collector/runtime/hotspot/blobs.h \
	collector/runtime/hotspot/cache.h \
	collector/runtime/hotspot/exits.c collector/runtime/hotspot/exits.h \
	collector/runtime/hotspot/jvm.h \
	collector/runtime/hotspot/methods.c collector/runtime/hotspot/methods.h \
	collector/runtime/hotspot/reuse.c collector/runtime/hotspot/reuse.h \
	collector/runtime/hotspot/runtime.c collector/runtime/hotspot/runtime.h \
	collector/runtime/hotspot/scopes.c collector/runtime/hotspot/scopes.h \
	collector/runtime/hotspot/sites.c collector/runtime/hotspot/sites.h \
	collector/runtime/hotspot/step.c collector/runtime/hotspot/step.h \
	collector/runtime/hotspot/stream.h \
	collector/runtime/hotspot/vm.c collector/runtime/hotspot/vm.h
