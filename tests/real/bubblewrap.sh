# shellcheck shell=bash
# needs: root bwrap
run bwrap --ro-bind / / --unshare-all --proc /proc --dev /dev --die-with-parent sh -c 'id; exit 3'
