// Asks for every signal, computes until its standard input ends, and prints those that came.
package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 10000)
	signal.Notify(signals)
	go func() {
		io.Copy(io.Discard, os.Stdin)
		for len(signals) > 0 {
			if received := <-signals; received != syscall.SIGURG { // Go's own, for preemption
				fmt.Println(received)
			}
		}
		os.Exit(0)
	}()
	for {
	}
}
