"""What is tested in the guests. A check is a script that runs there, and a verdict that the host reaches."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from .debian import ARCHITECTURES
from .results import Results, expect

Verdict = Callable[[Results], None]


@dataclass(frozen=True)
class Check:
    name: str
    script: str
    verdict: Verdict
    architectures: tuple[str, ...]


CHECKS: list[Check] = []


def check(name: str, script: str, only: str | None = None) -> Callable[[Verdict], Verdict]:
    def add(verdict: Verdict) -> Verdict:
        CHECKS.append(Check(name, script, verdict, (only,) if only else ARCHITECTURES))
        return verdict

    return add


# init.sh sets $HZ and $MS.
CLOCK = "pcollect -o raw -F $HZ -e cpu-clock"
# Every one of these steps defeats the kernel's own copy.
STEPS = "large roomy alternate deep"
FRAMES = r"large;roomy;alternate;raise_on;.*;handler;(deep;){1500}"
WHOLE = rf"^stacks;_start;.*;main;{FRAMES}"
IN_BACKGROUND = "& pid=$!; renice 10 $pid; trap 'kill $pid; wait' EXIT"
BUSY = f"stacks 60000 {STEPS} spin {IN_BACKGROUND}"
GROUP = "/sys/fs/cgroup/busy"
# At first pcollect reads the files of every process, and on a single CPU the workload has to wait for that.
LONGER = "--duration $((4 * MS))ms"
TARGETS = {
    "command": f"{CLOCK} -- sh -c 'stacks $MS {STEPS} spin; true'",
    "process": f"{BUSY}; {CLOCK} -p $pid --duration ${{MS}}ms",
    "thread": f"{BUSY}; {CLOCK} -t $pid --duration ${{MS}}ms",
    "system": f"{BUSY}; {CLOCK} -a {LONGER}",
    "cpu": f"{BUSY}; taskset -p 1 $pid; {CLOCK} -C 0 {LONGER}",
    "cgroup": f"{BUSY}; mkdir {GROUP}; echo $pid >{GROUP}/cgroup.procs; {CLOCK} -G busy {LONGER}",
    "pid-namespace": f"unshare -pf --mount-proc {CLOCK} -- stacks $MS {STEPS} spin",
}
for target, script in TARGETS.items():
    check(f"bpf-{target}", script)(lambda results: results.folded().expect_whole("spin", rf"{WHOLE}spin\b"))


@check("bpf-off-cpu", f"{CLOCK} --off-cpu -- stacks 200 thread {STEPS} nap")
def off_cpu(results: Results) -> None:
    results.folded().expect_whole("nap", rf"^stacks;[^\[]+;worker;{FRAMES}nap;")


@check("bpf-wakers", f"{CLOCK} --off-cpu -- sh -c '(stacks 200 {STEPS} nap; echo) | cat'")
def wakers(results: Results) -> None:
    folded = results.folded("--wakers --weight period")
    for pattern in (r";nap;.*\[woken by\];\[timer\]$", r"^cat;.*\[woken by\];sh;.*pipe_write;.*try_to_wake_up$"):
        expect(folded.weight(pattern) > 100e6, f"too little time matches {pattern}:\n{folded}")


# The kernel leaves a wake-up to the sleeper's CPU if that is another one, and idle.
@check(
    "bpf-wake-up-delay",
    f"""echo 'for turn in $(seq 20); do echo; usleep 20000; done | taskset "$@"' >feed
    {CLOCK} --off-cpu -- taskset 1 sh -c 'sh feed 1 cat; sh feed 2 wc'""",
    only="amd64",
)
def wake_up_delay(results: Results) -> None:
    lines = map(json.loads, results.host('psym --sysroot "$ROOT" raw | pconvert --to jsonl').splitlines())
    reads = [line for line in lines if line.get("reason") == "pipe" and "waker" in line]
    near, far = ([it["waker"].get("delay_ns") for it in reads if it["comm"] == comm] for comm in ("cat", "wc"))
    expect(bool(near) and not any(near) and any(far), f"delays on one CPU: {near}, and across two: {far}")


@check("bpf-uprobe", f"pcollect -o raw -e uprobe:libc:nanosleep -- stacks 200 child {STEPS} nap")
def uprobe(results: Results) -> None:
    folded = results.folded()
    expect(folded.weight("") == folded.weight(rf"^stacks;_start;.*;child;{FRAMES}nap;") == 20, str(folded))


@check("kernel-copy", f"{CLOCK} --call-graph dwarf -- sh -c 'stacks $MS child spin; stacks $MS deep spin'")
def kernel_copy(results: Results) -> None:
    folded = results.folded()
    for pattern in (r"^stacks;_start;.*;main;child;spin\b", r"^stacks;\[truncated\];(deep;)+spin\b"):
        expect(folded.weight(pattern) >= 0.3 * folded.weight(";spin"), f"too few samples match {pattern}:\n{folded}")


def for_a_while(workload: str) -> str:
    return f"{workload} {IN_BACKGROUND}; {CLOCK} -p $pid {LONGER}"


# aarch64's vDSO has no unwind table, and neither has this assembly.
@check("no-table-vdso", for_a_while("vdso"), only="arm64")
def vdso(results: Results) -> None:
    results.folded().expect_whole("read_clock", r"^vdso;_start;.*;main;read_clock(;clock_gettime\b|$)")
    results.folded("--module '[vdso]'").expect_whole("read_clock", ";main;read_clock;clock_gettime;")


@check("no-table-assembly", for_a_while("assembly"), only="arm64")
def assembly(results: Results) -> None:
    results.folded().expect_whole("bare_leaf", r"^assembly;_start;.*;main;caller;bare_outer;bare_leaf\b")


@check("kprobes", "pcollect -o raw -g -e 'kprobe:vfs_write(count)' -e kretprobe:vfs_write -- discard")
def kprobes(results: Results) -> None:
    for selection in ("-e 'kprobe:vfs_write*' --where count=4321", "-e 'kretprobe:*' --where retval=4321"):
        folded = results.folded(selection)
        expect(folded.weight("") == folded.weight(";discard;.*write") == 90, f"with {selection}:\n{folded}")


@check(
    "kprobe-filter-list-and-cleanup",
    """pcollect -o raw -e 'kprobe:vfs_write(count)' --filter 'count == 4321' -- discard
    pcollect --list kprobe:vfs_read >list
    pcollect -o none -e kprobe:vfs_raed -- true 2>misspelt || echo $? >>misspelt
    unshare -m sh -ec 'mount -t tracefs tracefs /sys/kernel/tracing; cat /sys/kernel/tracing/?probe_events' >left""",
    only="amd64",
)
def kprobe_extras(results: Results) -> None:
    expect(results.summary()["samples"] == 90, f"the filter kept {results.summary()['samples']} hits of 90")
    listed, refusal = results.text("list"), results.text("misspelt")
    expect(all(name in listed for name in ("file", "buf", "count", "pos")), f"the list is: {listed}")
    expect("vfs_read" in refusal and refusal.endswith("125\n"), f"the refusal is: {refusal}")
    expect(not results.text("left"), f"probes are left: {results.text('left')}")


@check("uprobe-argument", "pcollect -o raw -e 'uprobe:/bin/shares:large(arg1)' -- shares 5")
def uprobe_argument(results: Results) -> None:
    folded = results.folded("--where arg1=60")
    expect(folded.weight("") == folded.weight(r"^shares;_start;.*;main;large$") == 5, str(folded))


# Linux 6.12 lets a thread change its CPU between a uprobe's program and its sample.
@check("uprobe-moving-thread", "pcollect -o raw -e 'uprobe:/bin/moving:hit(arg1)' -- moving 2000", only="amd64")
def uprobe_moving_thread(results: Results) -> None:
    for argument, caller, calls in ((0, "left", 4000), (1, "right", 2000)):
        folded = results.folded(f"--where arg1={argument}")
        expect(folded.weight("") == folded.weight(rf"^moving;_start;.*;main;{caller};hit$") == calls, str(folded))


@check(
    "module-loaded-meanwhile",
    f"{CLOCK} -- sh -c 'insmod /brd.ko rd_size=131072; dd if=/dev/zero of=/dev/ram0 bs=1M count=128 oflag=direct'",
)
def module(results: Results) -> None:
    folded = results.folded()
    expect(folded.weight(";brd_submit_bio") > 0, f"no function of the module is named:\n{folded}")


# `paca` shows that the workloads' return addresses really are signed.
@check("cycles", "grep -w paca /proc/cpuinfo; pcollect -o raw -F 1999 --self-contained -- shares 60", only="arm64")
def cycles(results: Results) -> None:
    # Without the guest's files: the recording has to carry them.
    folded = results.folded("-e cycles", psym="")
    total = folded.weight(";main;")
    for function, share in (("large", 0.6), ("medium", 0.3), ("small", 0.1)):
        found = folded.weight(rf"^shares;_start;.*;main;{function}\b")
        expect(total > 100 and abs(found / total - share) < 0.06, f"{function} has {found} of {total}:\n{folded}")


COUNT = "pstat --format json"


@check(
    "instructions",
    f"for rounds in 10 20 30; do {COUNT} -o $rounds -e instructions:u,cycles:u -- shares $rounds; done",
    only="arm64",
)
def instructions(results: Results) -> None:
    few, more, most = (results.counts(rounds)[0]["value"] for rounds in ("10", "20", "30"))
    expect(results.counts("10")[0]["metric_unit"] == "instructions per cycle", results.text("10"))
    # Ten rounds are ten million turns of a loop of three or four instructions.
    expect(25e6 < more - few < 45e6 and abs((most - more) / (more - few) - 1) < 0.01, f"counted {few}, {more}, {most}")


@check(
    "multiplexing",
    f"""{COUNT} -o alone -e instructions:u -- shares 100
    {COUNT} -o many -e {",".join(["instructions:u"] * 12)} -- shares 100""",
    only="arm64",
)
def multiplexing(results: Results) -> None:
    exact, rows = results.counts("alone")[0]["value"], results.counts("many")
    expect(len(rows) == 12, f"there are {len(rows)} rows")
    for row in rows:
        expect(row["running_percent"] < 90, f"this is not multiplexed: {row}")
        expect(abs(row["value"] / exact - 1) < 0.05, f"this is far from {exact}: {row}")


PYTHON = "env PYTHONHOME=/ python3 -S /shapes.py"
SECONDS = "$(awk 'BEGIN { print ENVIRON[\"MS\"] / 1000 }')"
AS_NOBODY = """mkdir -p /etc; echo nobody:x:65534:65534::/:/bin/sh >/etc/passwd
    echo 2 >/proc/sys/kernel/perf_event_paranoid; echo 1 >/proc/sys/kernel/yama/ptrace_scope
    su nobody -c"""


@check("python-pause", f"""export S={SECONDS}; {AS_NOBODY} '{CLOCK} --pause -- {PYTHON} $S method threads'""")
@check("python-bpf", f"{CLOCK} -- {PYTHON} {SECONDS} method threads")
def python(results: Results) -> None:
    for root, name in (("Py_BytesMain", "Shape.area"), (r"Thread\.run \(threading\.py\)", "threads.<locals>.second")):
        folded = results.folded(f"--function '{name}*'")
        folded.expect_whole("spin (shapes.py)", rf"^python3;[^\[]*;{root};(.*;)?{name} \(shapes\.py\);spin ")


@check(
    "python-tracepoint-and-kprobe",
    f"pcollect -o raw -g -e syscalls:sys_enter_getppid -e kprobe:__task_pid_nr_ns -- {PYTHON} 0.05 method ask",
)
def python_traced(results: Results) -> None:
    for event in ("'syscalls:*'", "'kprobe:*'"):
        folded = results.folded(f"-e {event}")
        expect(folded.weight(r";<module> \(shapes\.py\);ask \(shapes\.py\);") == 50, f"with {event}:\n{folded}")


@check(
    "python-yama",
    f"""{AS_NOBODY} '{PYTHON} 600 nap >said & until [ -s said ]; do sleep 0.1; done
    {CLOCK} --pause -p $! --duration 0.3; kill $!'""",
    only="amd64",
)
def python_yama(results: Results) -> None:
    expect("kernel.yama.ptrace_scope is 1" in results.text("stderr"), results.text("stderr"))


@check(
    "paranoid-3",
    """mkdir -p /etc; echo nobody:x:65534:65534::/:/bin/sh >/etc/passwd
    echo 3 >/proc/sys/kernel/perf_event_paranoid
    su nobody -c 'pcollect -o raw -- true' 2>pcollect || echo $? >>statuses
    su nobody -c 'pstat -- true' 2>pstat || echo $? >>statuses""",
)
def paranoid(results: Results) -> None:
    expect(results.text("statuses").split() == ["125", "125"], f"the statuses are {results.text('statuses')}")
    for message in (results.text("pcollect"), results.text("pstat")):
        expect("perf_event_paranoid" in message and "sysctl" in message, f"no cause and cure in: {message}")


ONLINE = "/sys/devices/system/cpu/cpu1/online"
HOTPLUG = f"""sh -ec 'taskset 2 stacks $MS {STEPS} spin
    echo 0 >{ONLINE}; stacks $MS child {STEPS} spin
    echo 1 >{ONLINE}; sleep 2; taskset 2 stacks $MS thread {STEPS} spin'"""


@check("cpu-offline-system", f"{CLOCK} -a -- {HOTPLUG}", only="amd64")
@check("cpu-offline-command", f"{CLOCK} -- {HOTPLUG}", only="amd64")
def cpu_offline(results: Results) -> None:
    folded, summary = results.folded(), results.summary()
    for when, caller in (("before", "main"), ("meanwhile", "child"), ("afterwards", "worker")):
        expect(folded.weight(rf";{caller};{FRAMES}spin\b") >= 10, f"too few whole stacks {when}:\n{folded}")
    expect(summary["samples"] == sum(summary[key] for key in ("user", "kernel", "guest", "idle")), str(summary))


LATE = f"sh -ec 'echo 1 >{ONLINE}; sleep 2; taskset 2 stacks $MS thread {STEPS} spin'"


@check("cpu-offline-at-first", f"echo 0 >{ONLINE}; {CLOCK} -- {LATE}", only="amd64")
def cpu_offline_at_first(results: Results) -> None:
    folded = results.folded()
    expect(folded.weight(rf";worker;{FRAMES}spin\b") >= 10, f"too few whole stacks:\n{folded}")


JAVA = "/java/bin/java -XX:+UseSerialGC -XX:-Inline -XX:CompileThresholdScaling=0.1 Shapes calls,jni,shares 0.1"
# The guest has one CPU, and the recorder has to keep up to read the code.
RECORD_JAVA = f"pcollect -o raw -F 1999 -e cpu-clock:u -- sh -c 'renice 10 $$; cd /classes; exec {JAVA}'"


@check("java", RECORD_JAVA, only="arm64")
def java(results: Results) -> None:
    folded, main = results.folded(), r"^java;[^\[]*;JavaMain;.*;Shapes\.main;.*"
    folded.expect_whole("Shapes$Green.green", rf"{main}Shapes\.calls;Shapes\$Green\.outer;Shapes\$Green\.green")
    folded.expect_whole("in_c", rf"{main}Shapes\.jni;Shapes\.down;Java_Shapes_down;in_c")
    folded.expect_whole("Shapes.up", rf"{main}Shapes\.down;Java_Shapes_down;Shapes\.up")
    folded.expect_whole("Shapes.large", rf"{main}Shapes\.shares;Shapes\.large")
    expect(not folded.weight("Red.*(Green|Blue)|Green.*(Red|Blue)|Blue.*(Red|Green)"), "a stack is impossible")
    # Starting the machine is mostly the interpreter's work.
    cut, total = folded.weight(r"\[truncated\]|\[script\]"), folded.weight("")
    expect(cut <= 0.03 * total, f"{cut} of {total} stacks are truncated or unnamed")


def record_script(command: str) -> str:
    return f"pcollect -o raw -F 1999 -e cpu-clock:u -- sh -c 'renice 10 $$; exec {command} 0.3'"


@check("script-node", record_script("node /sides.js"), only="arm64")
@check("script-php", record_script("php /sides.php"), only="arm64")
def scripts(results: Results) -> None:
    folded = results.folded()
    for side in ("left", "right"):
        inner = folded.weight(rf"{side}_inner \(sides")
        whole = folded.weight(rf"^\w+;[^\[]*driver \(sides[^\[]*{side}_outer \(sides[^;]*;[^;]*{side}_inner ")
        expect(inner >= 50 and whole >= 0.95 * inner, f"{whole} of {inner} stacks of the {side} are whole:\n{folded}")
    left, right = "left_(outer|inner)", "right_(outer|inner)"
    expect(not folded.weight(f"{left}.*{right}|{right}.*{left}"), f"a stack is impossible:\n{folded}")


@check("script-node-arguments", record_script("node --no-opt --always-sparkplug /arguments.js"), only="arm64")
def builtins_keep_their_callers(results: Results) -> None:
    """The builtins that call a function have no frame, no table and no return."""
    folded = results.folded()
    total, orphans = folded.weight(r";run \(arguments"), folded.weight(r";run \(arguments\.js\);[^;(\[]*$")
    expect(total >= 100 and orphans <= 0.03 * total, f"{orphans} of {total} stacks lack a caller:\n{folded}")


@check("script-ruby", record_script("ruby --disable-gems /sides.rb"), only="arm64")
def ruby(results: Results) -> None:
    scripts(results)
    expect(results.folded().weight(";Integer#times;") >= 50, "the methods in C have no names")


@check("kernel-log", "dmesg")
def kernel_log(results: Results) -> None:
    complaints = [line for line in results.text("stdout").splitlines() if "BUG:" in line or "WARNING: CPU" in line]
    expect(not complaints, "\n".join(complaints))
