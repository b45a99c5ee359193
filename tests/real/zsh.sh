# shellcheck shell=bash
# needs: zsh
run zsh -f <<'END'
zmodload zsh/system zsh/mathfunc zsh/zpty; print $((sqrt(16)))
zpty child 'print on a terminal; read'; zpty -r child line; print $line; zpty -d child
TRAPALRM() { print alarm }; kill -ALRM $$
repeat 50 { print $(print x) } | wc -l; cat =(print temporary); zmodload -u zsh/mathfunc
END
