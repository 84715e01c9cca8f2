// Lists the user registers and kernel stacks of the target's threads. Of a thread that sleeps,
// /proc shows only two registers.

#include "arch.h"
#include "members.h"
#include "records.h"

// The start of the kernel's bpf_iter__task and bpf_iter_meta.
struct task_iterator {
    struct {
        void *output;
    } * meta;
    struct task_struct *task;
};

// Puts the registers in the order of their PERF_REG_* numbers.
static __noinline void set_registers(struct thread_registers *to, struct user_registers *from) {
#ifdef TARGET_x86_64
    __u64 values[] = {from->ax,  from->bx,  from->cx,  from->dx,  from->si, from->di,
                      from->bp,  from->sp,  from->ip,  from->r8,  from->r9, from->r10,
                      from->r11, from->r12, from->r13, from->r14, from->r15};
    __builtin_memcpy(to->values, values, sizeof values);
    to->is_32_bit = from->cs == USER32_CS;
#else
    bpf_probe_read_kernel(to->values, sizeof to->values, from);
#endif
}

SEC("iter/task")
int list_registers(struct task_iterator *iterator) {
    struct task_struct *task = iterator->task;
    if (!task || !MEMBER(void *, task, offset_task_mm))
        return 0;
    struct thread_registers thread = {.tid = thread_id(task)};
    if (members_only && !is_member(thread.tid))
        return 0;
    set_registers(&thread, (struct user_registers *)bpf_task_pt_regs(task));
    bpf_seq_write(iterator->meta->output, &thread, sizeof thread);
    // A program's stack has no room for both.
    _Static_assert(sizeof thread == sizeof(struct kernel_chain), "one buffer serves both");
    bpf_get_task_stack(task, &thread, sizeof thread, 0);
    bpf_seq_write(iterator->meta->output, &thread, sizeof thread);
    return 0;
}
