// Obeys lines of "NAME NUMBER", as commands.h does. Most names are a kind of work, to be done in a
// new goroutine for so many milliseconds of CPU time.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"
)

var sink int

// It has no frame.
//
//go:noinline
func leaf(count int) (sum int) {
	for i := 0; i < count; i++ {
		sum += i ^ sum>>3
	}
	return
}

func inner(count int) int {
	return leaf(count) + 1 // line: inner
}

//go:noinline
func outer(count int) {
	sink += inner(count) // line: outer
}

//go:noinline
func descend(depth int, bottom func()) {
	var padding [8]int
	padding[depth%8] = depth
	if depth == 0 {
		bottom()
	} else {
		descend(depth-1, bottom)
	}
	sink += padding[sink&7]
}

func compute() { outer(1000000) }

func deep() { descend(300, compute) }

func clock() {
	for i := 0; i < 10000; i++ {
		sink += time.Now().Nanosecond()
	}
}

// It does its work on the system stack.
func statistics() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
}

//go:noinline
func fault(pointer *int) int { return *pointer }

func recovering() {
	defer func() {
		recover()
		compute()
	}()
	sink += fault(nil)
}

type node struct{ left, right *node }

func tree(depth int) *node {
	if depth == 0 {
		return &node{}
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

var forest [16]*node

func garbage() { forest[time.Now().Nanosecond()%len(forest)] = tree(13) }

func light()  { outer(100000) }
func medium() { outer(300000) }
func heavy()  { outer(600000) }

func shares() {
	light()
	medium()
	heavy()
}

var works = map[string]func(){"compute": compute, "deep": deep, "clock": clock, "shares": shares,
	"statistics": statistics, "recovering": recovering, "garbage": garbage}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func repeat(work func(), milliseconds int) {
	for end := cpuTime() + time.Duration(milliseconds)*time.Millisecond; cpuTime() < end; {
		work()
	}
}

// Does all kinds of work at once, on stacks that keep growing and shrinking. It goes by the wall
// clock: on a shared CPU, a thread that keeps reading its CPU time misses the kernel's ticks.
func stress(seconds int) {
	debug.SetGCPercent(10)
	end := time.Now().Add(time.Duration(seconds) * time.Second)
	done := make(chan bool)
	for time.Now().Before(end) {
		for _, work := range works {
			work := work
			go func() {
				deep()
				for began := time.Now(); time.Since(began) < 20*time.Millisecond; {
					work()
				}
				done <- true
			}()
		}
		for range works {
			<-done
		}
	}
}

//go:noinline
func doze() { syscall.Pause() }

var commands = map[string]func(int){
	"stress": stress,
	"doze":   func(int) { go doze() },
	"start_pprof": func(int) {
		file, _ := os.Create("own.pprof")
		pprof.StartCPUProfile(file)
	},
	"stop_pprof": func(int) { pprof.StopCPUProfile() },
}

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var name string
		var number int
		fmt.Sscan(lines.Text(), &name, &number)
		if command := commands[name]; command != nil {
			command(number)
		} else {
			done := make(chan bool)
			go func() {
				repeat(works[name], number)
				done <- true
			}()
			<-done
		}
		fmt.Println("done", os.Getpid(), 0)
	}
}
