PAGE_FILES = \
	web/ui/base.css \
	web/ui/breadcrumbs.js \
	web/ui/canvas.js \
	web/ui/colors.js \
	web/ui/commands.js \
	web/ui/comments.js \
	web/ui/details.js \
	web/ui/dom.js \
	web/ui/empty.js \
	web/ui/explorer.css \
	web/ui/explorer.html \
	web/ui/explorer.js \
	web/ui/filters.js \
	web/ui/flame-graph.js \
	web/ui/flame-layout.js \
	web/ui/flame-paint.js \
	web/ui/format.js \
	web/ui/function-panel.js \
	web/ui/function-table.js \
	web/ui/graph.css \
	web/ui/header.js \
	web/ui/health.js \
	web/ui/icon.svg \
	web/ui/index.css \
	web/ui/index.html \
	web/ui/index.js \
	web/ui/kinds.js \
	web/ui/lanes.js \
	web/ui/legend.js \
	web/ui/names.js \
	web/ui/native.js \
	web/ui/neighbors.js \
	web/ui/notice.js \
	web/ui/profile.js \
	web/ui/program.js \
	web/ui/protobuf.js \
	web/ui/results.js \
	web/ui/run-strip.js \
	web/ui/runs.js \
	web/ui/saved.js \
	web/ui/search.js \
	web/ui/server.js \
	web/ui/services.css \
	web/ui/services.js \
	web/ui/shortcuts.js \
	web/ui/source-bar.js \
	web/ui/source.js \
	web/ui/stacks.js \
	web/ui/takes.js \
	web/ui/theme.js \
	web/ui/thread-dump.js \
	web/ui/thread-groups.js \
	web/ui/thread-list.js \
	web/ui/threads.css \
	web/ui/timeline-frame.js \
	web/ui/timeline-paint.js \
	web/ui/timeline.css \
	web/ui/timeline.js \
	web/ui/toolbar.js \
	web/ui/tooltip.js \
	web/ui/tree.js \
	web/ui/usage.js \
	web/ui/view-history.js \
	web/ui/view.js

noinst_LTLIBRARIES += libpage.la
libpage_la_SOURCES = web/page.c web/page.h
nodist_libpage_la_SOURCES = web/page_files.inc
BUILT_SOURCES += web/page_files.inc
CLEANFILES += web/page_files.inc
EXTRA_DIST += $(PAGE_FILES) eslint.config.js package.json package-lock.json tsconfig.json

# Rewritten when any file changes, since the compiler does not list what .incbin reads.
web/page_files.inc: $(PAGE_FILES) Makefile
	$(AM_V_GEN)$(MKDIR_P) web && for file in $(PAGE_FILES); do \
		printf 'PAGE_FILE(%s, "%s", "%s")\n' "$$(echo "$$file" | tr ./- ___)" \
			"$${file#web/}" "$(srcdir)/$$file"; \
	done >$@

$(libpage_la_OBJECTS): web/page_files.inc
