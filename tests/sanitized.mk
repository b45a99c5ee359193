# Builds unit tests and fuzz targets against sanitized archives of the product's sources. It is
# read after the generated Makefile, which supplies the sources and flags:
#
#     make -f Makefile -f ../tests/sanitized.mk sanitized/asan/unit/NAME
#
# The asan archive also has libFuzzer's coverage, so that one compilation serves both.

SANITIZED_CC = clang
asan_FLAGS = -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
tsan_FLAGS = -fsanitize=thread

from_root = $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/,$1)))
every = $(foreach name,$(filter $1,$(.VARIABLES)),$($(name)))

# The preloaded wrappers would displace the sanitizers' own.
sanitized_sources := $(sort $(call from_root,tests/unit/support/*.c) \
	$(filter-out collector/capture/preload/% bench/% tests/% %/main.c,$(filter %.c %.S,$(SOURCES))))
sanitized_cppflags := $(DEFS) $(AM_CPPFLAGS) $(call every,%_la_CPPFLAGS pprofd_CPPFLAGS) \
	$(UNWIND_CFLAGS) $(DW_CFLAGS) $(MHD_CFLAGS) $(PROTOBUF_CFLAGS) $(CMOCKA_CFLAGS)
sanitized_cflags = $(sanitized_cppflags) $(AM_CFLAGS) -O1 -g -fno-omit-frame-pointer -MMD -MP
sanitized_libs := -Wl,--as-needed $(call every,%_LIBS) -ldl -lm

define sanitizer_rules
sanitized/$1/objects/%.o: % | $$(BUILT_SOURCES)
	@mkdir -p $$(@D)
	$$(SANITIZED_CC) $$(sanitized_cflags) $$($1_FLAGS) $$(TEST_CFLAGS) -c $$< -o $$@

sanitized/$1/product.a: $$(sanitized_sources:%=sanitized/$1/objects/%.o) Makefile
	rm -f $$@ && $$(AR) qcs $$@ $$(filter %.o,$$^)

sanitized/$1/unit/%: sanitized/$1/objects/tests/unit/%.c.o sanitized/$1/product.a
	@mkdir -p $$(@D)
	$$(SANITIZED_CC) -pthread $$($1_FLAGS) $$^ $$(TEST_LDFLAGS) $$(sanitized_libs) -o $$@
endef
$(foreach sanitizer,asan tsan,$(eval $(call sanitizer_rules,$(sanitizer))))

sanitized/asan/fuzz/%: sanitized/asan/objects/tests/fuzz/%.c.o sanitized/asan/product.a
	@mkdir -p $(@D)
	$(SANITIZED_CC) -pthread $(asan_FLAGS) -fsanitize=fuzzer $^ $(TEST_LDFLAGS) $(sanitized_libs) -o $@

sanitized/asan/objects/tests/fuzz/%: private TEST_CFLAGS += -Wno-missing-prototypes

# For clang-tidy, which reads one flag a line.
compile_flags.txt: Makefile $(BUILT_SOURCES)
	printf '%s\n' $(sanitized_cppflags) $(AM_CFLAGS) -I$(srcdir)/collector > $@

.PRECIOUS: sanitized/asan/objects/%.o sanitized/tsan/objects/%.o
-include $(wildcard $(srcdir)/tests/unit/*.mk $(srcdir)/tests/fuzz/*.mk)
-include $(shell find sanitized -name '*.d' 2>/dev/null)
