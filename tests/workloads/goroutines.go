// Spins 3,000 frames deep in a goroutine, or with an argument reads the clock, on the system stack.
package main

import (
	"os"
	"time"
)

var sink uint64

//go:noinline
func spin() {
	for i := uint64(0); i < 80000000; i++ {
		sink = sink*1103515245 + i
	}
}

//go:noinline
func descend(depth int) int {
	var pad [8]int
	if depth > 1 {
		pad[depth%8] = descend(depth - 1)
	} else {
		spin()
	}
	return pad[depth%7]
}

func main() {
	done := make(chan bool)
	for range [4]int{} {
		go func() {
			if len(os.Args) > 1 {
				for i := 0; i < 2000000; i++ {
					time.Now()
				}
			} else {
				descend(3000)
			}
			done <- true
		}()
	}
	for range [4]int{} {
		<-done
	}
}
