// Access to the running kernel's structures.
//
// The structures stay opaque. pcollect looks up each `offset_…` in the kernel's BTF before it loads
// a program, and the verifier treats it as a constant.

#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

// A constant that pcollect sets before it loads a program.
#define SETTING const volatile

// The member at `offset` of a structure whose type the verifier knows.
#define MEMBER(type, structure, offset) (*(type *)((char *)(structure) + (offset)))

// What a program on a perf event returns.
enum { DROP_SAMPLE, KEEP_SAMPLE };

// The kernel lends the helpers that read memory only to a program whose licence is compatible with
// the GPL. This is its spelling of MIT.
char LICENSE[] SEC("license") = "Dual MIT/GPL";

SETTING __u32 offset_task_mm = 0;
SETTING __u32 offset_task_thread_pointer = 0;
SETTING __u32 offset_task_clear_child_tid = 0;
SETTING __u32 offset_task_sas_ss_sp = 0;
SETTING __u32 offset_task_sas_ss_size = 0;
SETTING __u32 offset_task_blocked = 0;
SETTING __u32 offset_task_thread_pid = 0;
SETTING __u32 offset_task_group_leader = 0;
SETTING __u32 offset_task_start_time = 0;
SETTING __u32 offset_task_run_time = 0;
SETTING __u32 offset_task_comm = 0;
SETTING __u32 offset_task_real_cred = 0;
SETTING __u32 offset_cred_euid = 0;
SETTING __u32 offset_pid_level = 0;
SETTING __u32 offset_pid_numbers = 0;
SETTING __u32 offset_mm_start_stack = 0;
SETTING __u32 offset_vma_end = 0;
