# shellcheck shell=bash
cat >main.go <<'END'
package main

import ("fmt"; "os"; "os/exec"; "os/signal"; "syscall"; "time")

func main() {
	signals := make(chan os.Signal, 1000)
	signal.Notify(signals)
	for end := time.Now().Add(500 * time.Millisecond); time.Now().Before(end); {
	}
	fmt.Println(exec.Command("false").Run())
	for len(signals) > 0 {
		if got := <-signals; got != syscall.SIGURG && got != syscall.SIGCHLD {
			fmt.Println("got", got)
			break
		}
	}
}
END
printf 'package main\n\nimport "C"\n' >cgo.go
run go build -o with-cgo main.go cgo.go
CGO_ENABLED=0 go build -buildmode=pie -o pie main.go
CGO_ENABLED=0 go build -o static main.go
run ./with-cgo
run sh -c './pie; ./static'
