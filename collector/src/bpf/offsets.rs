//! The members of the kernel's structures that the programs read.

const THREAD_POINTER: &str =
    if cfg!(target_arch = "aarch64") { "thread.uw.tp_value" } else { "thread.fsbase" };

/// The setting in `collector/bpf/kernel.h`, the structure, and the path to the member.
pub(super) const MEMBERS: &[(&str, &str, &str)] = &[
    ("offset_task_mm", "task_struct", "mm"),
    ("offset_task_thread_pointer", "task_struct", THREAD_POINTER),
    ("offset_task_clear_child_tid", "task_struct", "clear_child_tid"),
    ("offset_task_sas_ss_sp", "task_struct", "sas_ss_sp"),
    ("offset_task_sas_ss_size", "task_struct", "sas_ss_size"),
    ("offset_task_blocked", "task_struct", "blocked"),
    ("offset_task_thread_pid", "task_struct", "thread_pid"),
    ("offset_task_group_leader", "task_struct", "group_leader"),
    ("offset_task_start_time", "task_struct", "start_time"),
    ("offset_task_run_time", "task_struct", "se.sum_exec_runtime"),
    ("offset_task_comm", "task_struct", "comm"),
    ("offset_task_real_cred", "task_struct", "real_cred"),
    ("offset_cred_euid", "cred", "euid"),
    ("offset_pid_level", "pid", "level"),
    ("offset_pid_numbers", "pid", "numbers"),
    ("offset_mm_start_stack", "mm_struct", "start_stack"),
    ("offset_vma_end", "vm_area_struct", "vm_end"),
];

/// Those of `collector/bpf/wakers.h`, which give the names of devices and files.
pub(super) const OF_WAKEUPS: &[(&str, &str, &str)] = &[
    ("offset_irqaction_name", "irqaction", "name"),
    ("offset_task_files", "task_struct", "files"),
    ("offset_files_fdt", "files_struct", "fdt"),
    ("offset_fdtable_fd", "fdtable", "fd"),
    ("offset_fdtable_max_fds", "fdtable", "max_fds"),
    ("offset_file_dentry", "file", "f_path.dentry"),
    ("offset_dentry_parent", "dentry", "d_parent"),
    ("offset_dentry_name", "dentry", "d_name.name"),
];
