// The parts of each architecture's ABI that the programs rely on.

#pragma once

#include <linux/types.h>

#if defined(TARGET_x86_64)

// The start of the kernel's pt_regs.
struct user_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip;
    __u16 cs, cs_padding[3];
    __u64 flags, sp;
};

// Go keeps the current goroutine in this register.
#define GOROUTINE_REGISTER r14
#define FIRST_ARGUMENT di
// PHP keeps its instruction pointer in this one.
#define INSTRUCTION_REGISTER r15
// Code may keep values this far below its stack pointer.
#define RED_ZONE 128
// Where a signal frame's ucontext_t has the interrupted registers.
#define UCONTEXT_STACK_POINTER (40 + 8 * 15)
#define UCONTEXT_GOROUTINE (40 + 8 * 6)
// The segments that every 32-bit program runs in.
#define USER32_CS 0x23
#define USER32_DS 0x2b

// Whether the thread is in a system call that reads, writes, syncs or locks its first argument.
static inline _Bool takes_descriptor(struct user_registers *registers) {
    __u64 call = registers->orig_ax;
    // read, write; pread64 to writev; fcntl to ftruncate; sync_file_range, fallocate; preadv,
    // pwritev
    return registers->cs != USER32_CS &&
           (call <= 1 || call - 17 <= 3 || (call - 72 <= 5 && call != 76) || call == 277 ||
            call == 285 || call - 295 <= 1);
}

#elif defined(TARGET_aarch64)

struct user_registers {
    __u64 x[31], sp, ip, pstate, orig_x0;
    __s32 syscallno;
};

#define GOROUTINE_REGISTER x[28]
#define INSTRUCTION_REGISTER x[28]
#define RED_ZONE 0
#define UCONTEXT_STACK_POINTER (184 + 8 * 31)
#define UCONTEXT_GOROUTINE (184 + 8 * 28)
#define FIRST_ARGUMENT orig_x0

static inline _Bool takes_descriptor(struct user_registers *registers) {
    const __u64 is_32_bit = 1 << 4;
    __u32 call = registers->syscallno;
    // fcntl, flock; ftruncate, fallocate; read to pwritev; fsync to sync_file_range
    return !(registers->pstate & is_32_bit) &&
           (call == 25 || call == 32 || call - 46 <= 1 || call - 63 <= 7 || call - 82 <= 2);
}

#else
#error "define TARGET_x86_64 or TARGET_aarch64"
#endif

// The smallest page size. No read of user memory crosses a multiple of it.
#define PAGE_BYTES 4096
