// The native method of Shapes.java, which works and calls back into Java. It needs no jni.h: the
// specification fixes the index of each function in the environment's table.
enum { GET_STATIC_METHOD_ID = 113, CALL_STATIC_INT_METHOD = 129 };
typedef void (**Env)(void);

__attribute__((noinline)) static int in_c(int x) {
    for (int i = 0; i < 20000; i++)
        x = (x * 31 + i) & 0xffff;
    return x;
}

int Java_Shapes_down(Env *env, void *class, int x) {
    void *(*find)(Env *, void *, const char *, const char *) = (__typeof__(find))(*env)[GET_STATIC_METHOD_ID];
    int (*call)(Env *, void *, void *, ...) = (__typeof__(call))(*env)[CALL_STATIC_INT_METHOD];
    return call(env, class, find(env, class, "up", "(I)I"), in_c(x)) + 1;
}
