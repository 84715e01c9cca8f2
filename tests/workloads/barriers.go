// Stores pointers while the collector marks, so that the write barrier flushes on the system stack.
package main

import (
	"runtime"
	"time"
)

type node struct{ next *node }

//go:noinline
func relink(nodes []*node) {
	for i, it := range nodes {
		it.next = nodes[i*7919%len(nodes)]
	}
}

func main() {
	nodes := make([]*node, 1<<20)
	for i := range nodes {
		nodes[i] = new(node)
	}
	go func() {
		for {
			runtime.GC()
		}
	}()
	for began := time.Now(); time.Since(began) < time.Second; {
		relink(nodes)
	}
}
