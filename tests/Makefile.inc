# Whole directories are distributed, so that a new test, script or page needs no entry here.
WHOLE_DIRECTORIES = .ci bench docs examples scripts tests
LINT_SETTINGS = .clang-format .clang-tidy .flake8

dist-hook:
	cd $(srcdir) && for name in $(WHOLE_DIRECTORIES) $(LINT_SETTINGS); do \
	    test ! -e $$name || echo $$name; done | \
	    tar -c --exclude=__pycache__ --exclude=node_modules --exclude=.deps --exclude=.libs \
	        --exclude=.dirstamp --exclude='*.o' --mode=u+w -T - | \
	    tar -x --skip-old-files -C $(abs_builddir)/$(distdir)

# scripts/test runs everything; these are the checks that need no installation.
PYTEST = /usr/bin/python3 -B -m pytest
check-local:
if HAVE_CMOCKA
	PPROFD_BUILD=$(abs_builddir) $(PYTEST) -q $(srcdir)/tests/test_unit.py -k asan
else
	@echo "skipped the unit tests: cmocka is missing (Debian: libcmocka-dev)"
endif

clean-local:
	rm -rf sanitized sanitized.lock dist.lock compile_flags.txt
