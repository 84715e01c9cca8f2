//! One small program for each way in which a profiler can get a stack or a name wrong.

use crate::{assert_whole, profile};

macro_rules! cases {
    ($($name:ident: $build:expr, $run:expr, $stack:expr, $least:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_whole(&profile($build, $run), $stack, $least);
        }
    )*};
}
pub(crate) use cases;

cases! {
    no_frame_pointers: "$CC chain.c -o w", "./w",
        r";_start;.*;main;outer;middle;spin\b", 0.9;
    libc_callback: "$CC callback.c -o w", "./w",
        r";main;sort_all;.*qsort.*;compare\b", 0.9;
    inlined: "$CC inline.c -o w", "./w",
        r";main;host;wrapper;inner\b", 0.9;
    threads: "$CC threads.c -pthread -o w", "./w",
        r";start_thread;worker;spin\b", 0.9;
    short_lived_children: "$CC children.c -o w", "./w",
        r";_start;.*;main;child_work\b", 0.8;
    lld: "clang -O2 -g -fomit-frame-pointer -fuse-ld=lld chain.c -o w", "./w",
        r";_start;.*;main;outer;middle;spin\b", 0.9;
    depth_300: "$CC deep.c -o w", "./w 300",
        r";main;(descend;){300}spin\b", 0.9;
    cpp_names: "g++ -O2 -g names.cpp -o w", "./w",
        r";main;geo::Grid<float, 3>::operator\(\)[^;]*;.*geo::\(anonymous namespace\)::relax", 0.9;
    rust_array_name: "rustc -O -g array.rs -o w", "./w",
        r";array::main;<\[u8[^;] ?4\] as array::Work>::work\b", 0.9;
    signal_handler: "$CC signal.c -o w", "./w",
        r";main;interrupted;([^;]+;)?handler\b", 0.9;
    vdso: "$CC vdso.c -o w", "./w",
        r";main;read_clock(;[^;\[]+|;\[vdso\][^;]*)*$", 0.9;
    realigned_stack: "$CC realign.c -o w", "./w",
        r";_start;.*;main;realigned;spin\b", 0.9;
    lazy_binding: "$CC resolver.c -Wl,-z,lazy -o w", "env LD_BIND_NOT=1 ./w",
        r";main;call_lazily(;[^;\[]+)*$", 0.9;
    debuglink: "$CC inline.c -o w && objcopy --only-keep-debug --compress-debug-sections=zlib w w.debug && strip w && objcopy --add-gnu-debuglink=w.debug w", "./w",
        r";main;host;wrapper;inner\b", 0.9;
    deleted_after_run: "$CC chain.c -o w", "sh -c 'cp w gone && ./gone && rm gone'",
        r";main;outer;middle;spin\b", 0.9;
    static_musl: "musl-gcc -O2 -g -static chain.c -o w", "./w",
        r";main;outer;middle;spin\b", 0.9;
    i386: "$CC -m32 chain.c -o w", "./w",
        r";main;outer;middle;spin\b", 0.9;
    go_stripped: "go build -ldflags='-s -w' -o w chain.go", "./w",
        r";runtime\.main;main\.main;main\.outer;main\.spin\b", 0.85;
}

#[test]
fn address_reuse() {
    let library = "$CC -shared -fPIC plugin.c";
    let build = format!(
        "{library} -DNAME=first_work -o first.so && {library} -DNAME=other_work -o second.so \
         && $CC reload.c -o w"
    );
    let folded = profile(&build, "./w");
    assert_whole(&folded, ";use_first;run;entry;first_work", 0.3);
    assert_whole(&folded, ";use_second;run;entry;other_work", 0.3);
    assert_eq!(folded.weight("use_first.*other_work|use_second.*first_work"), 0);
}
