// Writes each of Go's profiles of itself into the current directory.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

var kept [][]byte
var sink uint64

func mix(x uint64) uint64 { return x*6364136223846793005 + x>>7 }

//go:noinline
func recurse(depth int) {
	if depth > 0 {
		recurse(depth - 1)
		return
	}
	for i := 0; i < 1000000; i++ {
		sink = mix(sink + 1)
	}
}

func burn(context.Context) {
	var usage syscall.Rusage
	for usage.Utime.Nano() < 400e6 {
		recurse(5)
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}

//go:noinline
func keep() {
	for i := 0; i < 64; i++ {
		kept = append(kept, make([]byte, 256<<10))
	}
}

func contend() {
	var lock sync.Mutex
	var group sync.WaitGroup
	// The runtime's own locks may have been contended already.
	for round := 0; round < 3 || pprof.Lookup("mutex").Count() == 0; round++ {
		lock.Lock()
		group.Add(1)
		go func() {
			lock.Lock()
			lock.Unlock()
			group.Done()
		}()
		time.Sleep(20 * time.Millisecond)
		lock.Unlock()
		group.Wait()
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("profile"))
	pprof.Do(context.Background(), pprof.Labels("tenant", "blue"), burn)
	pprof.StopCPUProfile()
	keep()
	contend()
	for i := 0; i < 3; i++ {
		go time.Sleep(time.Hour)
	}
	runtime.GC()
	runtime.GC()
	for _, name := range []string{"heap", "allocs", "mutex", "block", "goroutine"} {
		pprof.Lookup(name).WriteTo(create(name), 0)
	}
}
