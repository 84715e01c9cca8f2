// Reads the frames of an interpreter at the moment of a sample, by following its process's recipe.
//
// A recipe is a program for a small register machine, so nothing here knows any runtime.
// collector/src/runtimes/recipe explains each operation, and has the same machine in Rust.
//
// Every loop is a bpf_loop or is unrolled: Linux 6.1 refuses some of the others that clang makes.

#pragma once

#include "fragments.h"
#include "members.h"

#define RECIPE_STEPS 512
#define RECIPE_REGISTERS 32
// The most steps that one sample takes, and the most numbers that it sends.
#define STEP_BUDGET 100000
#define SCRIPT_WORDS 7680
// A call or a return costs more than several steps, most of all where the kernel guards against
// speculation. So one callback takes several simple steps or hashes several words, and memory is
// read a line at a time.
#define SIMPLE_STEPS 8
#define HASHED_WORDS 4
#define LINE_BYTES 512
#define CACHED_LINES 64
// The most bytes that one step hashes.
#define TEXT_BYTES 1024
#define MEMO_SLOTS 256
#define SENT_SLOTS 4096
#define MOST_MACHINES_PER_CPU 4
#define OBJECT_PARTS 8
// A part starts within the first of these, and has at most the second.
#define OBJECT_HEAD_BYTES 8192
#define PART_BYTES 32768
// How much of a table goes into its object's id.
#define TABLE_HASHED_BYTES 64
#define SPREAD 0x9e3779b97f4a7c15

enum operation {
    OP_STOP,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_AND,
    OP_SHIFT_RIGHT,
    OP_LOAD,
    OP_IF_EQUAL,
    OP_IF_UNEQUAL,
    OP_IF_BELOW,
    OP_IF_BITS,
    OP_EMIT,
    OP_RECALL,
    OP_REMEMBER,
    OP_BEGIN,
    OP_TEXT,
    OP_TABLE,
    OP_FINISH,
};

enum {
    REGISTER_ZERO,
    REGISTER_BIAS,
    REGISTER_THREAD_POINTER,
    REGISTER_SAMPLE,
    REGISTER_INSTRUCTION,
    REGISTER_PROGRAM_COUNTER
};

// The stream's ScriptEnd.
enum { SCRIPT_BROKEN = 2, SCRIPT_LIMIT = 3 };

struct step {
    __u8 operation, a, b, c;
    __u16 target, bytes;
    __s64 value;
};

struct recipe {
    struct step steps[RECIPE_STEPS];
};

struct interpreter {
    __u64 recipe;
    __u64 bias;
};

struct machine {
    __u64 is_taken;
    __u64 samples;
    __u64 steps;
    __u64 next_step;
    __u64 registers[RECIPE_REGISTERS];
    // A line of the cache is good only for the sample that has read it.
    struct {
        __u64 address, sample;
    } lines[CACHED_LINES];
    // The lines' bytes, and then room for what straddles two lines.
    __u8 cache[CACHED_LINES * LINE_BYTES + TEXT_BYTES + 8];
    // Where the cache has the bytes that were fetched last.
    __u64 fetched;
    // The object that is being described.
    __u64 hash;
    __u64 hashed_bytes;
    __u64 part_count;
    __u64 part_addresses[OBJECT_PARTS];
    __u64 object_bytes;
    // Each fragment is sent together with what follows it.
    struct fragment object;
    __u16 part_lengths[OBJECT_PARTS];
    __u8 parts[OBJECT_HEAD_BYTES + PART_BYTES];
    __u64 word_count;
    struct fragment script;
    __u64 words[SCRIPT_WORDS];
    struct {
        __u64 key, scope, value;
    } memo[MEMO_SLOTS];
    // The ids of the objects that pcollect has got from this machine.
    __u64 sent[SENT_SLOTS];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct recipe);
} recipes SEC(".maps");

// By process id in pcollect's pid namespace.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct interpreter);
} interpreters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct machine);
} machines SEC(".maps");

SETTING __u32 machines_per_cpu = 0;
// It is random, so that no process can give its functions the ids of another's.
SETTING __u32 hash_seed = 0;

struct run {
    void *context;
    struct machine *machine;
    struct recipe *recipe;
};

#define REGISTER(number) machine->registers[(number) % RECIPE_REGISTERS]
// Keeps the compiler from deriving values that the verifier cannot bound.
#define OPAQUE(value) asm volatile("" : "+r"(value))

static __always_inline __u64 mix(__u64 hash, __u64 word) {
    hash = (hash ^ word) * SPREAD;
    return hash ^ hash >> 32;
}

static __always_inline __u64 line_of(__u64 address) {
    return address / LINE_BYTES * SPREAD >> 32 & (CACHED_LINES - 1);
}

// Sets `fetched`, if the cache has the `bytes` at `address`.
static __always_inline bool is_cached(struct machine *machine, __u64 address, __u64 bytes) {
    __u64 line = line_of(address), offset = address % LINE_BYTES;
    machine->fetched = line * LINE_BYTES + offset;
    return ((machine->lines[line].address ^ (address - offset)) |
            (machine->lines[line].sample ^ machine->samples) | (offset + bytes - 1) / LINE_BYTES) ==
           0;
}

// Sets `fetched`, if the `bytes` at `address` can be read. A line lies within one page, so it can
// be read whenever a part of it can.
static __always_inline bool fetch(struct machine *machine, __u64 address, __u64 bytes) {
    if (is_cached(machine, address, bytes))
        return true;
    __u64 line = line_of(address), offset = address % LINE_BYTES;
    if (offset + bytes > LINE_BYTES) {
        __u8 *room = machine->cache + (machine->fetched = CACHED_LINES * LINE_BYTES);
        OPAQUE(bytes);
        return bytes <= TEXT_BYTES && bpf_probe_read_user(room, bytes, (void *)address) == 0;
    }
    OPAQUE(line);
    line %= CACHED_LINES;
    machine->lines[line].address = address - offset;
    machine->lines[line].sample = 0;
    if (bpf_probe_read_user(machine->cache + line * LINE_BYTES, LINE_BYTES,
                            (void *)(address - offset)) != 0)
        return false;
    machine->lines[line].sample = machine->samples;
    return true;
}

// The 1 to 8 `bytes` that lie `offset` past the start of those that were fetched last.
static __always_inline __u64 fetched_number(struct machine *machine, __u64 offset, __u64 bytes) {
    offset += machine->fetched;
    OPAQUE(offset);
    if (offset > sizeof machine->cache - 8)
        return 0;
    return *(__u64 *)(machine->cache + offset) & ~0ULL >> ((64 - 8 * bytes) & 63);
}

static long hash_words(__u32 index, struct run *run) {
    struct machine *machine = run->machine;
#pragma clang loop unroll(full)
    for (int word = 0; word < HASHED_WORDS; word++) {
        __u64 done = 8 * (HASHED_WORDS * (__u64)index + word), left = machine->hashed_bytes - done;
        if (done >= machine->hashed_bytes)
            return STOP;
        machine->hash = mix(machine->hash, fetched_number(machine, done, left < 8 ? left : 8));
    }
    return CONTINUE;
}

// Adds a part to the object, and its first `hashed` bytes to the object's id.
static __always_inline bool add_part(struct run *run, __u64 address, __u64 bytes, __u64 hashed) {
    struct machine *machine = run->machine;
    if (hashed != 0 && !fetch(machine, address, hashed))
        return false;
    __u64 index = machine->part_count++ % OBJECT_PARTS;
    machine->part_addresses[index] = address;
    machine->hashed_bytes = hashed;
    machine->part_lengths[index] = bytes;
    machine->hash = mix(machine->hash, bytes);
    bpf_loop((hashed + 8 * HASHED_WORDS - 1) / (8 * HASHED_WORDS), hash_words, run, 0);
    return true;
}

// A part that cannot be read is sent as empty.
static long copy_part(__u32 index, struct run *run) {
    struct machine *machine = run->machine;
    __u64 slot = index % OBJECT_PARTS;
    OPAQUE(slot);
    slot %= OBJECT_PARTS;
    __u64 offset = machine->object_bytes, bytes = machine->part_lengths[slot];
    OPAQUE(offset);
    OPAQUE(bytes);
    if (index < machine->part_count && offset <= OBJECT_HEAD_BYTES && bytes <= PART_BYTES &&
        bpf_probe_read_user(machine->parts + offset, bytes,
                            (void *)machine->part_addresses[slot]) == 0)
        machine->object_bytes = offset + bytes;
    else
        machine->part_lengths[slot] = 0;
    return CONTINUE;
}

// Sends the object that has been described, with the number `extra`, unless pcollect has it.
static __always_inline void finish_object(struct run *run, __u64 id, __u64 extra) {
    struct machine *machine = run->machine;
    __u64 *slot = &machine->sent[id % SENT_SLOTS];
    if (*slot == id)
        return;
    machine->object_bytes = 0;
    bpf_loop(OBJECT_PARTS, copy_part, run, 0);
    __u64 bytes = machine->object_bytes;
    OPAQUE(bytes);
    if (bytes > sizeof machine->parts)
        return;
    bytes += sizeof machine->part_lengths;
    machine->object.flags = FRAGMENT_OBJECT;
    machine->object.address = id;
    machine->object.low = *slot;
    machine->object.high = extra;
    machine->object.fresh = bytes;
    if (bpf_perf_event_output(run->context, &fragment_outputs, BPF_F_CURRENT_CPU, &machine->object,
                              sizeof machine->object + bytes) == 0)
        *slot = id;
}

static __always_inline struct step *next_step(struct run *run) {
    return &run->recipe->steps[run->machine->next_step % RECIPE_STEPS];
}

static __always_inline void end_step(struct machine *machine, struct step *step, bool jumps) {
    machine->next_step = jumps ? step->target : machine->next_step + 1;
    machine->steps++;
    // The verifier would follow each way to the next step apart, if registers told them apart.
    asm volatile("" ::: "memory");
}

// Takes the next step, if it is arithmetic, a jump, or a load from the cache.
static __always_inline bool take_simple_step(struct run *run) {
    struct machine *machine = run->machine;
    struct step *step = next_step(run);
    __u64 *a = &REGISTER(step->a), b = REGISTER(step->b), sum = b + step->value;
    bool jumps = false;
    switch (step->operation) {
    case OP_ADD:
        *a = sum + REGISTER(step->c);
        break;
    case OP_SUBTRACT:
        *a = sum - REGISTER(step->c);
        break;
    case OP_MULTIPLY:
        *a = sum * REGISTER(step->c);
        break;
    case OP_AND:
        *a = b & step->value;
        break;
    case OP_SHIFT_RIGHT:
        *a = b >> (step->value & 63);
        break;
    case OP_LOAD:
        if (!is_cached(machine, sum, step->bytes))
            return false;
        *a = fetched_number(machine, 0, step->bytes);
        break;
    case OP_IF_EQUAL:
        jumps = *a == sum;
        break;
    case OP_IF_UNEQUAL:
        jumps = *a != sum;
        break;
    case OP_IF_BELOW:
        jumps = *a < sum;
        break;
    case OP_IF_BITS:
        jumps = (*a & sum) == sum;
        break;
    default:
        return false;
    }
    end_step(machine, step, jumps);
    return true;
}

// Takes a step that `take_simple_step` has left.
static __always_inline long take_other_step(struct run *run) {
    struct machine *machine = run->machine;
    struct step *step = next_step(run);
    __u64 *a = &REGISTER(step->a), b = REGISTER(step->b), sum = b + step->value;
    bool jumps = false;
    switch (step->operation) {
    case OP_LOAD:
        jumps = !fetch(machine, sum, step->bytes);
        if (!jumps)
            *a = fetched_number(machine, 0, step->bytes);
        break;
    case OP_EMIT: {
        __u64 index = machine->word_count;
        OPAQUE(index);
        if (index > SCRIPT_WORDS - 2)
            return STOP;
        machine->words[index] = *a;
        machine->words[index + 1] = sum;
        machine->word_count = index + 2;
        break;
    }
    case OP_RECALL:
    case OP_REMEMBER: {
        __u64 index = b * SPREAD >> 56, scope = REGISTER(step->c);
        typeof(machine->memo[0]) *entry = &machine->memo[index % MEMO_SLOTS];
        if (step->operation == OP_REMEMBER) {
            entry->key = b, entry->scope = scope, entry->value = *a;
        } else {
            jumps = entry->key == b && entry->scope == scope && entry->value != 0;
            *a = jumps ? entry->value : 0;
        }
        break;
    }
    case OP_BEGIN:
        machine->hash = hash_seed;
        machine->part_count = 0;
        break;
    case OP_TEXT:
    case OP_TABLE: {
        __u64 bytes = *a < step->bytes ? *a : step->bytes;
        bool is_partial = step->operation == OP_TABLE && bytes > TABLE_HASHED_BYTES;
        jumps = !add_part(run, sum, bytes, is_partial ? TABLE_HASHED_BYTES : bytes);
        break;
    }
    case OP_FINISH:
        // The top bit keeps ids apart from the small numbers that stand in for them.
        *a = mix(machine->hash, sum) | 1ULL << 63;
        finish_object(run, *a, sum);
        break;
    default:
        machine->script.high = step->value;
        return STOP;
    }
    end_step(machine, step, jumps);
    return CONTINUE;
}

static long take_steps(__u32 count, struct run *run) {
    (void)count;
    if (run->machine->steps >= STEP_BUDGET)
        return STOP;
#pragma clang loop unroll(full)
    for (int index = 0; index < SIMPLE_STEPS; index++) {
        if (!take_simple_step(run))
            goto other;
    }
    return CONTINUE;
other:
    asm volatile("" ::: "memory");
    return take_other_step(run);
}

static __always_inline struct machine *take_machine(void) {
#pragma clang loop unroll(full)
    for (__u32 index = 0; index < MOST_MACHINES_PER_CPU; index++) {
        if (index >= machines_per_cpu)
            break;
        __u32 key = bpf_get_smp_processor_id() * machines_per_cpu + index;
        struct machine *machine = bpf_map_lookup_elem(&machines, &key);
        if (!machine || __sync_lock_test_and_set(&machine->is_taken, true) == false)
            return machine;
    }
    return 0;
}

// The recipe of the task's process, if it has one. A task outside pcollect's pid namespace has
// none.
static __always_inline struct interpreter *interpreter_of(struct task_struct *task) {
    void *leader = 0;
    bpf_probe_read_kernel(&leader, sizeof leader, (void *)task + offset_task_group_leader);
    __u32 pid = thread_id(leader);
    return pid == 0 ? 0 : bpf_map_lookup_elem(&interpreters, &pid);
}

// Sends the script frames of the current thread, if its process has a recipe.
static __always_inline void send_script(void *context, struct task_struct *task, bool is_probe) {
    struct interpreter *interpreter = interpreter_of(task);
    if (!interpreter)
        return;
    __u32 index = interpreter->recipe;
    __u64 bias = interpreter->bias;
    struct run run = {context, 0, bpf_map_lookup_elem(&recipes, &index)};
    if (!run.recipe)
        return;
    struct machine *machine = run.machine = take_machine();
    if (!machine)
        return;
    struct user_registers *registers = (struct user_registers *)bpf_task_pt_regs(task);
    machine->registers[REGISTER_INSTRUCTION] = registers->INSTRUCTION_REGISTER;
    machine->registers[REGISTER_PROGRAM_COUNTER] = registers->ip;
    machine->registers[REGISTER_BIAS] = bias;
    machine->registers[REGISTER_THREAD_POINTER] = MEMBER(__u64, task, offset_task_thread_pointer);
    machine->registers[REGISTER_SAMPLE] = ++machine->samples;
    machine->next_step = machine->steps = machine->word_count = 0;
    machine->script.high = SCRIPT_LIMIT;
    bpf_loop(STEP_BUDGET, take_steps, &run, 0);

    __u64 bytes = 8 * machine->word_count;
    OPAQUE(bytes);
    machine->script.flags = FRAGMENT_SCRIPT;
    machine->script.stack_pointer = registers->sp;
    machine->script.fresh = bytes;
    machine->script.is_probe = is_probe;
    if (bytes <= sizeof machine->words)
        bpf_perf_event_output(context, &fragment_outputs, BPF_F_CURRENT_CPU, &machine->script,
                              sizeof machine->script + bytes);
    asm volatile("" ::: "memory");
    machine->is_taken = false;
}
