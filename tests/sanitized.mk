# Builds unit tests and fuzz targets against sanitized archives of the product's sources. It is
# read after the generated Makefile, which supplies the sources and flags:
#
#     make -f Makefile -f ../tests/sanitized.mk sanitized/asan/unit/NAME
#
# The asan archive also has libFuzzer's coverage, so that one compilation serves both.

SANITIZED_CC = clang
asan_FLAGS = -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
tsan_FLAGS = -fsanitize=thread
tsan_LDFLAGS = -Wl,--wrap=mremap # see unit/support/mremap.c

from_root = $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/,$1)))
every = $(foreach name,$(filter $1,$(.VARIABLES)),$($(name)))

# The wrappers are not in the archive, where they would displace the sanitizers' own.
sanitized_sources := $(sort $(call from_root,tests/unit/support/*.c) \
	$(filter-out collector/capture/preload/% bench/% tests/% %/main.c,$(filter %.c %.S,$(SOURCES))))
sanitized_cppflags := $(DEFS) $(AM_CPPFLAGS) $(call every,%_la_CPPFLAGS pprofd_CPPFLAGS) \
	$(UNWIND_CFLAGS) $(DW_CFLAGS) $(MHD_CFLAGS) $(PROTOBUF_CFLAGS) $(CMOCKA_CFLAGS) \
	-DCMOCKA_DISABLE_DEPRECATION_WARNINGS
sanitized_cflags = $(sanitized_cppflags) $(AM_CFLAGS) -O1 -g1 -fPIC -fno-omit-frame-pointer -MMD -MP
sanitized_libs := -fuse-ld=lld -Wl,--as-needed $(call every,%_LIBS) -ldl -lm

# What is loaded into a host, from the same objects: `sanitized/asan/hosted` builds all of it. The
# runtime must be preloaded after these, so that it sees the profiler's threads and signals too.
stand_ins = tests/programs/wrappers/sanitized_library.c
objects_of = $(patsubst %,sanitized/$1/objects/%.o,$(filter %.c,$2))
link_hosted = $(SANITIZED_CC) -pthread -shared $($1_FLAGS) -shared-libsan -Wl,-z,now,-z,nodelete \
	-Wl,--wrap=sanitizers_find,--wrap=sanitizers_pause,--wrap=sanitizers_resume \
	-Wl,--wrap=mremap,--wrap=dlmopen,--exclude-libs,ALL,-soname,$(@F) \
	$(filter %.o %.a %.so.0,$^) -lm -o $@

define sanitizer_rules
sanitized/$1/objects/%.o: % | $$(BUILT_SOURCES)
	@mkdir -p $$(@D)
	$$(SANITIZED_CC) $$(sanitized_cflags) $$($1_FLAGS) $$(TEST_CFLAGS) -c $$< -o $$@

sanitized/$1/product.a: $$(sanitized_sources:%=sanitized/$1/objects/%.o) Makefile
	rm -f $$@ && $$(AR) qcs $$@ $$(filter %.o,$$^)

sanitized/$1/unit/%: sanitized/$1/objects/tests/unit/%.c.o sanitized/$1/product.a
	@mkdir -p $$(@D)
	$$(SANITIZED_CC) -pthread $$($1_FLAGS) $$^ $$($1_LDFLAGS) $$(TEST_LDFLAGS) \
		$$(sanitized_libs) -o $$@

sanitized/$1/libpprofd.so.0: $$(call objects_of,$1,$$(libpprofd_la_SOURCES) $$(stand_ins) \
		tests/programs/wrappers/sanitized_heap.c) \
		sanitized/$1/product.a
	$$(call link_hosted,$1) -Wl,-Bsymbolic-functions,--wrap=heap_add \
		-Wl,--version-script=$$(srcdir)/collector/capture/preload/libpprofd.map

sanitized/$1/libpprofd-heap.so: $$(call objects_of,$1,$$(libpprofd_heap_la_SOURCES) $$(stand_ins)) \
		sanitized/$1/libpprofd.so.0 sanitized/$1/product.a
	$$(call link_hosted,$1)

sanitized/$1/libpprofd-locks.so: $$(call objects_of,$1,$$(libpprofd_locks_la_SOURCES)) \
		sanitized/$1/libpprofd.so.0
	$$(call link_hosted,$1)

sanitized/$1/agent.so: $$(call objects_of,$1,$$(agent_la_SOURCES) $$(stand_ins)) \
		sanitized/$1/product.a
	$$(call link_hosted,$1)

sanitized/$1/hosted: $$(addprefix sanitized/$1/,libpprofd.so.0 libpprofd-heap.so \
		libpprofd-locks.so agent.so)
	touch $$@

sanitized/$1/pprofd-gather: sanitized/$1/objects/daemon/gather/main.c.o sanitized/$1/product.a
	$$(SANITIZED_CC) -pthread $$($1_FLAGS) $$^ -Wl,--wrap=mremap $$(sanitized_libs) -o $$@
endef
$(foreach sanitizer,asan tsan,$(eval $(call sanitizer_rules,$(sanitizer))))

sanitized/asan/fuzz/%: sanitized/asan/objects/tests/fuzz/%.c.o sanitized/asan/product.a
	@mkdir -p $(@D)
	$(SANITIZED_CC) -pthread $(asan_FLAGS) -fsanitize=fuzzer $^ $(TEST_LDFLAGS) $(sanitized_libs) -o $@

programs_in = $(basename $(notdir $(wildcard $(srcdir)/tests/$1/*.c)))
.PHONY: sanitized/all
sanitized/all: sanitized/asan/made_up_server $(addprefix sanitized/asan/fuzz/,$(call programs_in,fuzz)) \
	$(foreach sanitizer,asan tsan,$(addprefix sanitized/$(sanitizer)/, \
		hosted pprofd-gather $(addprefix unit/,$(call programs_in,unit))))

# AddressSanitizer reaches these through malloc before it has started, so they get UBSan alone.
$(call objects_of,asan,$(libpprofd_heap_la_SOURCES) collector/capture/preload/reports.c): \
	private TEST_CFLAGS += -fno-sanitize=address

# Optimizing these takes four times as long, and the tests spend little time in them.
unoptimized = collector/embedded collector/gather collector/runtime daemon web
$(foreach folder,$(unoptimized), \
	$(eval sanitized/asan/objects/$(folder)/% sanitized/tsan/objects/$(folder)/%: \
		private TEST_CFLAGS += -O0))
sanitized/tsan/objects/collector/symbol/% sanitized/tsan/objects/collector/unwind/% \
	sanitized/tsan/objects/proto/%: private TEST_CFLAGS += -O0

sanitized/asan/objects/tests/fuzz/%: private TEST_CFLAGS += -Wno-missing-prototypes

# Some read their own debug information.
sanitized/asan/objects/tests/unit/% sanitized/tsan/objects/tests/unit/%: private TEST_CFLAGS += -g

# For clang-tidy, which reads one flag a line.
compile_flags.txt: Makefile $(BUILT_SOURCES)
	printf '%s\n' $(sanitized_cppflags) $(AM_CFLAGS) -I$(srcdir)/collector > $@

.PRECIOUS: sanitized/asan/objects/%.o sanitized/tsan/objects/%.o
-include $(wildcard $(srcdir)/tests/unit/*.mk $(srcdir)/tests/fuzz/*.mk)
-include $(shell find sanitized -name '*.d' 2>/dev/null)
