# shellcheck shell=bash
seq 300000 >numbers
run sort --parallel=4 -S 1M --compress-program=gzip -r numbers -o sorted
run sh <<'END'
sha256sum sorted; split -n l/3 --filter='wc -l' numbers; factor 18446744073709551615
timeout 0.2 sleep 60; echo $?; timeout --preserve-status -s INT 0.2 sleep 60; echo $?
stdbuf -oL tr 1 2 <numbers | tail -1; nohup nice -n 1 true; env -i env; env -u PATH true
env --block-signal env --list-signal-handling true; env --ignore-signal env --list-signal-handling true
env --default-signal env --list-signal-handling true
cp --sparse=always numbers copy; dd if=copy of=/dev/null bs=1k status=noxfer; ls
END
