// One stack that crosses from Go into C.
package main

/*
#cgo CFLAGS: -O2 -fno-omit-frame-pointer
__attribute__((noinline)) static void c_spin(void) {
	for (unsigned long i = 400000000; i; i--) __asm__ volatile("");
}
__attribute__((noinline)) static void c_outer(void) { c_spin(); __asm__ volatile(""); }
*/
import "C"

//go:noinline
func callC() { C.c_outer() }

func main() { callC() }
