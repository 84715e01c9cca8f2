// Everything that the programs send to pcollect. collector/src/bpf/records.rs has the same
// structures, and a test compares the two.

#pragma once

#include <linux/types.h>

enum fragment_flags {
    // The fragment starts a sample's stack.
    FRAGMENT_FIRST = 1,
    // The fragment ends it.
    FRAGMENT_LAST = 2,
    // The size limit cut the stack.
    FRAGMENT_FULL = 4,
    // The fresh bytes are no part of a stack, but the script frames of the sample with this
    // `stack_pointer`. `high` says why there are no more.
    FRAGMENT_SCRIPT = 0x100,
    // They are an object that a recipe has copied: `address` is its id, `low` the id that it
    // replaces, and `high` its number.
    FRAGMENT_OBJECT = 0x200,
};

// A part of a stack: the memory from `address` on, as `same` bytes that the shadow has and then
// `fresh` bytes that follow this structure.
//
// The program keeps a shadow of the bytes that it has sent, and the ring's reader keeps the same.
// An address has one slot in the shadow, which other addresses share. The program reads all of a
// stack at every sample, but where the memory equals what its slot holds, it sends only a length.
struct fragment {
    // The sample's user stack pointer.
    __u64 stack_pointer;
    // The program works on whole blocks. What lies outside low..high is not wanted.
    __u64 low;
    __u64 high;
    __u64 address;
    // Added to an address to give its slot, so that threads do not all compete for the same slots.
    __u32 bias;
    __u32 same;
    __u32 fresh;
    __u32 flags;
    // Runs of the program that can overlap on one CPU use different workspaces, each with a shadow.
    __u32 workspace;
    // A probe or a tracepoint has run the program, so the sample may be written on another CPU.
    __u32 is_probe;
};

// As WakerKind in formats/src/named/wait.rs.
enum waker_kind {
    WAKER_UNKNOWN,
    WAKER_THREAD,
    WAKER_OTHER_TASK,
    WAKER_TIMER,
    WAKER_NETWORK,
    WAKER_DISK,
    WAKER_DEVICE,
    WAKER_INTERRUPT,
};

// A sleeping or new thread has become runnable. The texts are left off if both are empty.
struct wakeup {
    __u32 tid;
    __u32 is_new;
    __u32 waker_kind;
    __u32 waker_pid;
    __u32 waker_tid;
    // As Wakeup::delay_ns in formats/src/raw/scheduling.rs.
    __u32 delay_ns;
    char waker_name[16];
    char file[48];
};

// The thread's next context switch on this CPU is that of a wait whose stack has been put off. If
// the thread leaves the CPU, `site` says where it waits. If it gets the CPU, that stack follows.
struct wait_site {
    __u32 tid;
    __u32 site;
};

// The raw data of a sample that stands for one of the off-CPU event.
struct stack_owner {
    // The thread that is being woken. It is the sampled thread for a stack that had been put off,
    // and 0 if the sampled thread is about to leave the CPU.
    __u32 wakes;
    // Unless it is 0, the site whose next short waits borrow this stack.
    __u32 lends_to;
};

// A thread's user registers, without the flags and segments, by ascending PERF_REG_* number.
struct thread_registers {
    __u32 tid;
    __u32 is_32_bit;
    __u64 values[33];
};

// What follows those registers: the thread's kernel stack, innermost first and ending in zeros.
struct kernel_chain {
    __u64 addresses[34];
};

// The size of a task's name, with its terminator.
#define NAME_BYTES 16

// A thread that matched the target, and exited before pcollect found it.
struct missed_thread {
    __u32 pid;
    __u32 tid;
    __u64 cpu_ns;
    __u8 name[NAME_BYTES];
    __u8 process_name[NAME_BYTES];
};

// What the kernel calls an address, such as `name+0x1c/0x90 [module]`.
struct symbol_text {
    char text[640];
};
