# shellcheck shell=bash
# quick: yes
run bash <<'END'
trap 'echo got USR1' USR1; kill -USR1 $$
trap 'echo got RTMAX-7' RTMAX-7; kill -RTMAX-7 $$
trap -p
for i in {1..100}; do sum=$((sum + $(echo "$i"))); done; echo "$sum"
coproc cat; echo hello >&"${COPROC[1]}"; read -r line <&"${COPROC[0]}"; echo "$line"
diff <(seq 3) <(seq 4); yes | head -1; echo "${PIPESTATUS[*]}"
set -m; sleep 60 & kill -STOP $!; wait $! 2>/dev/null; echo $?
disown $! 2>/dev/null; kill -KILL $!
exec 3>three 100>hundred; echo 3 >&3; echo 100 >&100; cat three hundred
ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -a | grep -v locks; umask
exec sh -c 'exit 7'
END
