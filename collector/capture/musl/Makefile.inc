# The three preloaded libraries again, for supervised programs that use musl. Automake has one C
# compiler, so these rules are our own. They follow its lists of sources.
musl_only_sources = collector/capture/musl/loader.c
glibc_only_sources = collector/capture/preload/allocator_namespaces.c \
	collector/capture/preload/loader.c collector/capture/preload/older_glibc.c
EXTRA_DIST += $(musl_only_sources) collector/capture/musl/glibc_names.h

if MUSL
musl_objects = $(patsubst %.c,musl/%.o,$(filter-out $(glibc_only_sources),$(filter %.c,$1)))
musl_main_objects = $(call musl_objects,$(libpprofd_la_SOURCES) $(musl_only_sources) \
	$(libtracers_la_SOURCES) $(libwalker_la_SOURCES) $(libchannel_la_SOURCES) \
	$(liblive_la_SOURCES) $(libbase_la_SOURCES))
musl_heap_objects = $(call musl_objects,$(libpprofd_heap_la_SOURCES) $(liblive_la_SOURCES))
musl_locks_objects = $(call musl_objects,$(libpprofd_locks_la_SOURCES))

musldir = $(libdir)
musl_DATA = libpprofd.musl.so libpprofd-heap.musl.so libpprofd-locks.musl.so
CLEANFILES += $(musl_DATA)

# musl comes without the kernel's headers, and the folder that has them has glibc's too.
musl/include:
	$(AM_V_GEN)rm -rf $@.new && $(MKDIR_P) $@.new && for name in asm asm-generic linux; do \
	    ln -s "$$(echo "#include <$$name/errno.h>" | $(CC) $(CPPFLAGS) -E -x c - | \
	        sed -n "s|^# 1 \"\(.*/$$name\)/errno.h\".*|\1|p" | head -n 1)" $@.new/$$name; \
	done && mv $@.new $@

musl/%.o: %.c | musl/include
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(MUSL_CC) $(DEFS) $(AM_CPPFLAGS) -D_LARGEFILE64_SOURCE \
	    $(CPPFLAGS) -idirafter musl/include -include collector/capture/musl/glibc_names.h \
	    $(AM_CFLAGS) $(CFLAGS) -fPIC -MMD -MP -c $< -o $@

MUSL_LINK = $(AM_V_CCLD)$(MUSL_CC) $(CFLAGS) -shared $(HOSTED_LDFLAGS) $(LDFLAGS) \
	-Wl,-z,defs,--gc-sections,-soname,$@ -o $@

libpprofd.musl.so: $(musl_main_objects)
	$(MUSL_LINK) -Wl,-Bsymbolic-functions $^
libpprofd-heap.musl.so: $(musl_heap_objects) libpprofd.musl.so
	$(MUSL_LINK) -Wl,-rpath,'$$ORIGIN' $^
libpprofd-locks.musl.so: $(musl_locks_objects) libpprofd.musl.so
	$(MUSL_LINK) -Wl,-rpath,'$$ORIGIN' $^

-include $(wildcard $(patsubst %.o,%.d,$(musl_main_objects) $(musl_heap_objects) $(musl_locks_objects)))
endif

mostlyclean-local:
	rm -rf musl
