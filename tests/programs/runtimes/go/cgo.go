// The kinds of work that involve C.
package main

// #include "native.h"
import "C"

func callC() { C.c_outer() }

// The goroutine's stack grows, and so moves, while C is running.
func callBack() { C.c_calls_back() }

func moved() {
	done := make(chan bool)
	go func() {
		callBack()
		done <- true
	}()
	<-done
}

func fromThread() { C.c_starts_thread() }

//export goCallback
func goCallback() { descend(60, both) }

//go:noinline
func both() {
	compute()
	callC()
}

//go:noinline
func allocateInC(int) { C.c_allocate() }

//go:noinline
func lockInC(int) { C.c_contend() }

//go:noinline
func dozeInC() { C.c_doze() }

//export goMain
func goMain() { main() }

func init() {
	works["call_c"] = callC
	works["call_back"] = moved
	works["from_thread"] = fromThread
	commands["allocate_in_c"] = allocateInC
	commands["lock_in_c"] = lockInC
	commands["doze_in_c"] = func(int) { go dozeInC() }
}
