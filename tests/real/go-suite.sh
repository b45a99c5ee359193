# shellcheck shell=bash
for package in os/signal runtime/pprof; do
    go test -c -ldflags=-linkmode=external -o suite "$package"
    run ./suite -test.short -test.v -test.run 'Test(Signal|Stop|Reset|Ignore|Notify|CPUProfile$)' |
        grep -Eo '^ *--- \w+: \S+' | sort
done
