//! Disassembly, and the data addresses that are worked out from it.

use perfpipe_binary::{Flow, LinkAddress};
use perfpipe_formats::named::Access::{self, Read, ReadWrite, Write};

use crate::workshop::{LIBC, Workshop, hex};

const X86_64: &str = "clang";
const X86: &str = "clang -m32";
const AARCH64: &str = "clang --target=aarch64-linux-gnu";
const SHARED: &str = "-shared -nostdlib -fuse-ld=lld";
const BIAS: u64 = 0x5500_0000;

#[test]
fn instructions_and_targets_agree_with_objdump() {
    for compiler in [X86_64, X86, AARCH64] {
        let workshop = Workshop::with(&format!(
            "{compiler} -O1 -fPIC {SHARED} $SRC/shares.c -o w -I/usr/include -I/usr/include/x86_64-linux-gnu"
        ));
        let binary = workshop.open("w");
        let mut flows = Vec::new();
        for function in ["main", "large"] {
            let instructions = binary.disassemble(workshop.address("w", function)).unwrap();
            let listing = workshop.run(&format!(
                "llvm-objdump --no-show-raw-insn --disassemble-symbols={function} w | grep -P '^ +\\w+: '"
            ));
            assert!(instructions.len() > 5);
            for (instruction, line) in instructions.iter().zip(listing.lines()) {
                let (address, text) = line.split_once(':').unwrap();
                assert_eq!(instruction.address.0, hex(address));
                if let Some(target) = instruction.target {
                    let target = format!("{:#x}", target.0);
                    assert!(
                        text.contains(&target) && instruction.text.contains(&target),
                        "{line} {instruction:?}"
                    );
                }
                if let Some(name) =
                    instruction.target_name.as_ref().filter(|it| it.ends_with("@plt"))
                {
                    assert!(
                        text.contains(&format!("<{name}>")) || compiler == X86,
                        "{line} {name}"
                    );
                }
                flows.push(instruction.flow);
            }
        }
        assert!([Flow::Call, Flow::Branch, Flow::Return].iter().all(|it| flows.contains(it)));
    }
}

#[test]
fn an_outline_leads_to_what_is_stripped() {
    for compiler in [X86_64, AARCH64] {
        let workshop = Workshop::with(&format!(
            "echo 'static volatile long far[9999], near = 1;
                   __attribute__((noinline)) static long helper(long x) {{ return x * near; }}
                   long entry(long x) {{ return helper(far[0] + x); }}' >w.c
             {compiler} -O2 -fPIC -funwind-tables {SHARED} w.c -o whole; llvm-strip whole -o w"
        ));
        let (binary, address) = (workshop.open("w"), |name| workshop.address("whole", name));
        let entry = binary.image().outline(address("entry")).unwrap();
        assert_eq!((entry.callees, entry.data), (vec![address("helper")], vec![address("far")]));
        assert_eq!(binary.image().outline(address("helper")).unwrap().data, [address("near")]);
        assert_eq!(binary.image().outline(LinkAddress(address("entry").0 + 4)), None);
    }
}

#[test]
fn a_function_without_a_symbol_is_bounded_by_the_unwind_table() {
    let workshop = Workshop::with("gcc -O2 -fno-plt $SRC/symbols.c -o whole; strip whole -o w");
    let inside = LinkAddress(workshop.address("whole", "main").0 + 9);
    let [whole, stripped] = ["whole", "w"].map(|it| workshop.open(it).disassemble(inside).unwrap());
    assert!(whole.iter().map(|it| &it.text).eq(stripped.iter().map(|it| &it.text)));
    assert!(stripped.iter().any(|it| it.target_name.as_deref() == Some("getpid")));
    assert_eq!(workshop.open(LIBC).disassemble(LinkAddress(8)), None);
}

/// The address, size and kind of an access.
type Expected = Option<(u64, u32, Access)>;

/// Assembles each line as a function, and asks about the end of it. Register n holds
/// `0x1000 * (n + 1)`, and `data` is at the start of `.data`.
fn assert_accesses(compiler: &str, cases: impl Fn(u64) -> Vec<(&'static str, Expected)>) {
    let function = |(n, (code, _)): (usize, &(&str, Expected))| {
        format!(".type f{n}, @function\nf{n}: {code}\nafter{n}: ret\n.size f{n}, . - f{n}\n")
    };
    let workshop = Workshop::with("");
    let source: String = cases(0).iter().enumerate().map(function).collect();
    std::fs::write(workshop.path("w.s"), source + ".data\ndata: .quad 0\n").unwrap();
    workshop.run(&format!("{compiler} {SHARED} w.s -o w"));
    let binary = workshop.open("w");
    let register = |number| Some(0x1000 * (u64::from(number) + 1));
    for (n, (code, expected)) in
        cases(workshop.address("w", "data").0 + BIAS).into_iter().enumerate()
    {
        let [start, ip] =
            ["f", "after"].map(|it| binary.symbol_address(&format!("{it}{n}")).unwrap());
        let found = binary.data_access(ip, start, &register, BIAS);
        assert_eq!(found.map(|it| (it.address, it.size, it.access)), expected, "{code}");
    }
}

#[test]
fn x86_accesses_are_found_or_left_out() {
    assert_accesses(X86_64, |data| {
        vec![
            ("lock incq 8(%rdi)", Some((0x6008, 8, ReadWrite))),
            ("nop; movl -4(%rbx,%r9,4), %eax", Some((0x2000 + 4 * 0x12000 - 4, 4, Read))),
            ("movb %al, (%rax)", Some((0x1000, 1, Write))),
            ("movups %xmm0, (%rsp)", Some((0x8000, 16, Write))),
            ("addl $1, data+4(%rip)", Some((data + 4, 4, ReadWrite))),
            ("lock cmpxchg %rcx, (%rdx)", Some((0x4000, 8, ReadWrite))),
            ("lock cmpxchg %rcx, (%rax)", None),
            ("movl (%rax), %eax", None),
            ("movq (%rbx,%rcx), %rcx", None),
            ("leaq (%rbx), %rcx", None),
            ("nopl (%rax)", None),
            ("movq %fs:8, %rcx", None),
            ("pushq %rax", None),
            ("rep stosb", None),
            ("call *(%rbx)", None),
            ("je 1f; incq (%rdi); 1:", None),
        ]
    });
    assert_accesses(X86, |_| {
        vec![("incl -8(%esi,%ebp)", Some((0x5000 + 0x7000 - 8, 4, ReadWrite)))]
    });
}

#[test]
fn aarch64_accesses_are_found_or_left_out() {
    assert_accesses(&format!("{AARCH64} -march=armv8.1-a"), |_| {
        vec![
            ("ldr w0, [x1, #8]", Some((0x2008, 4, Read))),
            ("strb w1, [x1]", Some((0x2000, 1, Write))),
            ("ldrsh x0, [x1, x2, lsl #1]", Some((0x2000 + 2 * 0x3000, 2, Read))),
            ("ldr x0, [x1, w2, sxtw]", Some((0x2000 + 0x3000, 8, Read))),
            ("stp x0, x1, [sp, #-16]!", Some((0x20000, 16, Write))),
            ("ldr q0, [x0], #16", Some((0x1000 - 16, 16, Read))),
            ("ldaddal x0, x1, [x2]", Some((0x3000, 8, ReadWrite))),
            ("stadd w0, [x2]", Some((0x3000, 4, ReadWrite))),
            ("casb w0, w1, [x2]", Some((0x3000, 1, ReadWrite))),
            ("stlxr w3, x1, [x2]", Some((0x3000, 8, Write))),
            ("ldr x1, [x1]", None),
            ("prfm pldl1keep, [x1]", None),
            ("cbz x0, 1f; str x0, [x1]; 1:", None),
        ]
    });
}
