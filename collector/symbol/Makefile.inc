noinst_LTLIBRARIES += libsymbol.la
libsymbol_la_CPPFLAGS = $(AM_CPPFLAGS) $(DW_CFLAGS) $(ZLIB_CFLAGS)
libsymbol_la_LIBADD = $(DW_LIBS) $(ZLIB_LIBS) $(IBERTY_LIBS) $(DECOMPRESSION_LIBS)
libsymbol_la_SOURCES = \
	collector/symbol/cursor.h \
	collector/symbol/debug_info.c collector/symbol/debug_info.h \
	collector/symbol/debug_search.c collector/symbol/debug_search.h \
	collector/symbol/debug_sections.c collector/symbol/debug_sections.h \
	collector/symbol/demangle.c collector/symbol/demangle.h \
	collector/symbol/dynamic.c collector/symbol/dynamic.h \
	collector/symbol/function_name.c collector/symbol/function_name.h \
	collector/symbol/function_ranges.c collector/symbol/function_ranges.h \
	collector/symbol/image.c collector/symbol/image.h \
	collector/symbol/line_table.c collector/symbol/line_table.h \
	collector/symbol/module_names.c collector/symbol/module_names.h \
	collector/symbol/plt.c collector/symbol/plt.h \
	collector/symbol/pool.c collector/symbol/pool.h \
	collector/symbol/range_table.c collector/symbol/range_table.h \
	collector/symbol/scope_table.c collector/symbol/scope_table.h \
	collector/symbol/section.c collector/symbol/section.h \
	collector/symbol/symbol_table.c collector/symbol/symbol_table.h \
	collector/symbol/symbolizer.c collector/symbol/symbolizer.h \
	collector/symbol/word_map.c collector/symbol/word_map.h
