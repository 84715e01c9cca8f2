// Loop is entered once, so .NET replaces it on the stack with optimised code. Leaf is mostly prologue and epilogue.
using System.Runtime.CompilerServices;

static class Replaced {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Leaf(long x) => x * 31 + 7;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Loop(long x) {
        for (long i = 0; i < 300000000; i++) x = Leaf(x) ^ i;
        return x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Caller(long x) => Loop(x) + 1;

    static int Main() => Caller(1) == 0 ? 1 : 0;
}
