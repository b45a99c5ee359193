noinst_LTLIBRARIES += libsymbol.la
libsymbol_la_CPPFLAGS = $(AM_CPPFLAGS) $(DW_CFLAGS) $(ZLIB_CFLAGS)
libsymbol_la_LIBADD = libdecoder.la libfile_namers.la $(ZLIB_LIBS) $(IBERTY_LIBS) $(DECOMPRESSION_LIBS)
libsymbol_la_SOURCES = \
	collector/symbol/abbreviations.c collector/symbol/abbreviations.h \
	collector/symbol/budget.c collector/symbol/budget.h \
	collector/symbol/cxx_rewrite.c collector/symbol/cxx_rewrite.h \
	collector/symbol/d_name.c collector/symbol/d_name.h \
	collector/symbol/scanner.h \
	collector/symbol/deadline.c collector/symbol/deadline.h \
	collector/symbol/debug_cache.c collector/symbol/debug_cache.h \
	collector/symbol/debug_info.c collector/symbol/debug_info.h \
	collector/symbol/debug_job.h \
	collector/symbol/debug_path.c collector/symbol/debug_path.h \
	collector/symbol/debug_root.c collector/symbol/debug_root.h \
	collector/symbol/debug_search.c collector/symbol/debug_search.h \
	collector/symbol/decompress.c collector/symbol/decompress.h \
	collector/symbol/demangle.c collector/symbol/demangle.h \
	collector/symbol/dwarf_file.c collector/symbol/dwarf_file.h \
	collector/symbol/dwarf_form.c collector/symbol/dwarf_form.h \
	collector/symbol/dwarf_values.c collector/symbol/dwarf_values.h \
	collector/symbol/dynamic.c collector/symbol/dynamic.h \
	collector/symbol/elf_records.c collector/symbol/elf_records.h \
	collector/symbol/flat_names.c collector/symbol/flat_names.h \
	collector/symbol/function_name.c collector/symbol/function_name.h \
	collector/symbol/function_ranges.c collector/symbol/function_ranges.h \
	collector/symbol/image.c collector/symbol/image.h \
	collector/symbol/jumps.c collector/symbol/jumps.h \
	collector/symbol/line_table.c collector/symbol/line_table.h \
	collector/symbol/mini_debug_info.c collector/symbol/mini_debug_info.h \
	collector/symbol/module_names.c collector/symbol/module_names.h \
	collector/symbol/plt.c collector/symbol/plt.h \
	collector/symbol/pool.c collector/symbol/pool.h \
	collector/symbol/range_table.c collector/symbol/range_table.h \
	collector/symbol/renaming.c collector/symbol/renaming.h \
	collector/symbol/runtime_names.c collector/symbol/runtime_names.h \
	collector/symbol/saved_names.c collector/symbol/saved_names.h \
	collector/symbol/scope_table.c collector/symbol/scope_table.h \
	collector/symbol/section.c collector/symbol/section.h \
	collector/symbol/shared_starts.c collector/symbol/shared_starts.h \
	collector/symbol/shortfall.h \
	collector/symbol/spare_memory.c collector/symbol/spare_memory.h \
	collector/symbol/split_dwarf.c collector/symbol/split_dwarf.h \
	collector/symbol/symbol_table.c collector/symbol/symbol_table.h \
	collector/symbol/symbolizer.c collector/symbol/symbolizer.h \
	collector/symbol/twins.c collector/symbol/twins.h \
	collector/symbol/unit_finder.c collector/symbol/unit_finder.h \
	collector/symbol/unsized_symbols.c collector/symbol/unsized_symbols.h \
	collector/symbol/word_map.c collector/symbol/word_map.h
