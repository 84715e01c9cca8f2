// D mangles a function's module, template arguments and parameters into its name.
module grid;

__gshared ulong result;

struct Grid(T) {
    pragma(inline, false) T burn(ulong rounds) const {
        T x = 1;
        foreach (i; 0 .. rounds) x = x * 1103515245 + i;
        return x;
    }
}

pragma(inline, false) void outer(ulong rounds) { result = Grid!ulong().burn(rounds); }

void main(string[] arguments) {
    outer(300_000_000 + arguments.length);
    result++;
}
