/* Loads a BPF program for each argument, under that name, runs it for a while and unloads it. */
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
enum { LENGTH = 2000 };
int main(int argc, char **argv) {
    static struct bpf_insn code[LENGTH] = {{.code = BPF_ALU64 | BPF_MOV, .imm = 3}};
    static char packet[64];
    for (int i = 1; i < LENGTH; i++) code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL, .imm = 7};
    code[LENGTH - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    for (int i = 1; i < argc; i++) {
        union bpf_attr load = {
            .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = LENGTH, .insns = (long)code, .license = (long)"MIT"};
        strncpy(load.prog_name, argv[i], sizeof load.prog_name - 1);
        int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
        static union bpf_attr run = {.test = {.data_size_in = sizeof packet, .repeat = 100000}};
        run.test.prog_fd = program, run.test.data_in = (long)packet;
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run)) return 1;
        close(program);
        usleep(50000);
    }
    return 0;
}
