// Keeps track of the interrupts that each CPU is in, so that their wake-ups are not blamed on the
// tasks that they interrupt.

#include "wakers.h"

// The kernel's numbers of softirqs.
enum { TIMER_SOFTIRQ = 1, NET_TX_SOFTIRQ, NET_RX_SOFTIRQ, BLOCK_SOFTIRQ, HRTIMER_SOFTIRQ = 8 };

static __always_inline struct cpu_state *enter(enum waker_kind kind) {
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        cpu->interrupts = cpu->interrupts << 8 | kind;
    return cpu;
}

// A softirq never runs within another interrupt.
SEC("raw_tp/softirq_entry")
int enter_softirq(__u64 *arguments) {
    struct cpu_state *cpu = this_cpu();
    __u32 number = arguments[0];
    if (!cpu)
        return 0;
    if (number == TIMER_SOFTIRQ || number == HRTIMER_SOFTIRQ)
        cpu->interrupts = WAKER_TIMER;
    else if (number == NET_TX_SOFTIRQ || number == NET_RX_SOFTIRQ)
        cpu->interrupts = WAKER_NETWORK;
    else
        cpu->interrupts = number == BLOCK_SOFTIRQ ? WAKER_DISK : WAKER_INTERRUPT;
    return 0;
}

SEC("raw_tp/softirq_exit")
int leave_softirq(__u64 *arguments) {
    struct cpu_state *cpu = this_cpu();
    if (cpu) {
        cpu->interrupts = 0;
        cpu->sender = (__u32)arguments[0] == NET_RX_SOFTIRQ ? 0 : cpu->sender;
    }
    return 0;
}

SEC("raw_tp/netif_rx")
int note_sender(void) {
    struct cpu_state *cpu = this_cpu();
    if (cpu && cpu->interrupts == 0)
        cpu->sender = bpf_get_current_task();
    return 0;
}

SEC("raw_tp/hrtimer_expire_entry")
int enter_timer(void) {
    enter(WAKER_TIMER);
    return 0;
}

SEC("raw_tp/irq_handler_entry")
int enter_device(__u64 *arguments) {
    struct cpu_state *cpu = enter(WAKER_DEVICE);
    if (cpu)
        bpf_probe_read_kernel_str(cpu->device, sizeof cpu->device,
                                  pointer_at((void *)arguments[1] + offset_irqaction_name));
    return 0;
}

SEC("raw_tp")
int enter_interrupt(void) {
    enter(WAKER_INTERRUPT);
    return 0;
}

SEC("raw_tp")
int leave_interrupt(void) {
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        cpu->interrupts >>= 8;
    return 0;
}
