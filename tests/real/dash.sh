# shellcheck shell=bash
run dash <<'END'
i=0; while [ $i -lt 100 ]; do i=$(expr $i + 1); done; echo $i
(trap 'echo bye' EXIT; exit 3); echo $?
./absent; echo $?
echo 'echo no first line' >script; chmod +x script; ./script
(exec <&- >&- 2>&-; ls /proc/self/fd >list); cat list
(ulimit -n 5; cat script; ulimit -s 128; cat script)
kill -TERM $$
END
