// A program with Python inside. It runs its own arguments as `python3` would.

int Py_BytesMain(int count, char **arguments);

__attribute__((noinline)) int host(int count, char **arguments) {
    volatile int status = Py_BytesMain(count, arguments);
    return status;
}

int main(int count, char **arguments) {
    volatile int status = host(count, arguments);
    return status;
}
