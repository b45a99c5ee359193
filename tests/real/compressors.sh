# shellcheck shell=bash
# needs: zstd xz
seq 1000000 >numbers
run xz -T4 -1 --block-size=1M -k numbers
run zstd -q -T4 -9 numbers
run tar --mtime=@0 -czf all.tgz numbers.xz numbers.zst
run sh -c 'tar -xOf all.tgz numbers.xz | xz -d | cksum; zstd -dc numbers.zst | cksum'
