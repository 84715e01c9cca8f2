// Has the kernel name one of its addresses. The program is attached to nothing: pcollect runs it.

#include "kernel.h"
#include "records.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct symbol_text);
} symbol_text SEC(".maps");

static const char symbol_format[] = "%pS";

SEC("raw_tp")
int name_address(__u64 *arguments) {
    __u32 key = 0;
    __u64 address = arguments[0];
    struct symbol_text *name = bpf_map_lookup_elem(&symbol_text, &key);
    if (name)
        bpf_snprintf(name->text, sizeof name->text, symbol_format, &address, sizeof address);
    return 0;
}
