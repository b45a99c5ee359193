# Below the prefix, where systemd looks for both /usr and /usr/local.
systemdunitdir = $(prefix)/lib/systemd/system
systemdgeneratordir = $(systemdunitdir)-generators
sysusersdir = $(prefix)/lib/sysusers.d
tmpfilesdir = $(prefix)/lib/tmpfiles.d
dropindir = $(pkgdatadir)

dist_systemdunit_DATA = systemd/pprofd.socket
nodist_systemdunit_DATA = systemd/pprofd.service
dist_systemdgenerator_SCRIPTS = systemd/pprofd-generator
nodist_dropin_DATA = systemd/pprofd.conf
dist_sysusers_DATA = systemd/sysusers.d/pprofd.conf
dist_tmpfiles_DATA = systemd/tmpfiles.d/pprofd.conf

SYSTEMD_GENERATED = systemd/pprofd.conf systemd/pprofd.service
EXTRA_DIST += systemd/pprofd.conf.in systemd/pprofd.service.in
CLEANFILES += $(SYSTEMD_GENERATED)

$(SYSTEMD_GENERATED): %: %.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|[@]bindir@|$(bindir)|' -e 's|[@]libdir@|$(libdir)|' \
	    -e 's|[@]pkgdatadir@|$(pkgdatadir)|' $< > $@
