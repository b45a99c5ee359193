# shellcheck shell=bash
# quick: yes
# man runs its formatters under a seccomp filter.
printf '.TH PAGE 1\n.SH NAME\npage \\- an example\n' | gzip >page.1.gz
run man -l page.1.gz
run file -z page.1.gz
