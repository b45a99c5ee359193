# shellcheck shell=bash
mkdir -p tree/{a..e}/{1..20}
run find tree -type d -name '1*' -execdir echo {} \; | sort
seq 200 | run xargs -P 8 -n 3 echo | sort
seq 300000 | run xargs echo | wc -w
