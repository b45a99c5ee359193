# shellcheck shell=bash
# threads: ps counts them
run sh -c 'ps -o nlwp= -p $$'
