# shellcheck shell=bash
# needs: rsync
mkdir from
for i in {1..50}; do seq $((i * 1000)) >"from/$i"; done
run rsync -az from/ to
run diff -rs from to
