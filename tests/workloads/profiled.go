// Writes Go's own CPU profile of itself to standard output.
package main

import (
	"os"
	"runtime/pprof"
)

//go:noinline
func spin(x uint64) uint64 {
	for i := 0; i < 200_000_000; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

func main() {
	if pprof.StartCPUProfile(os.Stdout) != nil {
		os.Exit(1)
	}
	spin(1)
	pprof.StopCPUProfile()
}
