import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.locks.LockSupport;

/** Java stacks of many shapes. The arguments are a shape, and the seconds of CPU time to spend in it. */
public class Shapes {
    static volatile Object kept;
    static double seconds;

    /** Repeats `work` until this process has used the CPU for `seconds`. */
    static void repeat(Runnable work) {
        long end = cpuNanos() + (long) (seconds * 1e9);
        while (cpuNanos() < end) work.run();
    }

    static long cpuNanos() { return ProcessHandle.current().info().totalCpuDuration().get().toNanos(); }

    static int spin(int x) { for (int i = 0; i < 20000; i++) x = (x * 31 + i) & 0xffff; return x; }

    // Tiny calls through an interface, so that most samples are in stubs, prologues and epilogues.
    // Each `red` method is called only by another, and so on. They also copy, allocate and throw.
    interface Color { int outer(int x); }
    static class Red implements Color {
        public int outer(int x) { return red(x) + 1; }
        static int red(int x) { kept = new Object[] {kept == null ? null : "", new int[x & 63]}; return x + 1; }
    }
    static class Green implements Color {
        static final byte[] BYTES = new byte[512];
        public int outer(int x) { return green(x) + 2; }
        static int green(int x) { System.arraycopy(BYTES, 0, BYTES, 256, x & 255); return x + 3; }
    }
    static class Blue implements Color {
        static final RuntimeException THROWN = new RuntimeException();
        public int outer(int x) { try { return blue(x); } catch (RuntimeException e) { return x + 1; } }
        static int blue(int x) { if (x % 4001 == 0) throw THROWN; return x ^ 5; }
    }
    static final Color[] COLORS = {new Red(), new Green(), new Blue()};
    static void calls() { int x = 0; for (int i = 0; i < 300000; i++) x = COLORS[i % 3].outer(x + i) & 0xfffff; }

    static native int down(int x);
    static int up(int x) { return spin(x); }
    static void jni() { for (int i = 0; i < 100; i++) down(i); }

    static int descend(int depth) {
        if (depth > 0) return descend(depth - 1) + 1;
        for (int i = 0; i < 100; i++) depth = spin(depth);
        return depth;
    }

    // `compiled` is compiled while Base has no subclass, and is on the stack when the first one loads.
    static class Base { int value() { return 1; } }
    static class Derived extends Base { int value() { return 2; } }
    static int compiled(Base base, boolean last) { return base.value() + invalidate(last) + base.value(); }
    static int invalidate(boolean last) {
        try {
            if (last) kept = Class.forName("Shapes$Derived").getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException e) { throw new AssertionError(e); }
        if (last) repeat(() -> descend(0));
        return 0;
    }

    /** Loaded again and again, as Plugin0 on a thread `loader0` and as Plugin1 on `loader1`. */
    public static class Plugin0 implements Runnable {
        public void run() { int x = 0; for (int i = 0; i < 300; i++) x += work(x); }
        static int work(int x) { for (int i = 0; i < 10000; i++) x = x * 31 + i; return x; }
    }
    static int loads;
    static void unloading() {
        try {
            int number = loads++ % 2;
            String original = new String(Files.readAllBytes(Path.of("Shapes$Plugin0.class")), "ISO-8859-1");
            byte[] code = original.replace("Plugin0", "Plugin" + number).getBytes("ISO-8859-1");
            Class<?> loaded = new ClassLoader(null) {
                Class<?> define() { return defineClass(null, code, 0, code.length); }
            }.define();
            Runnable plugin = (Runnable) loaded.getConstructor().newInstance();
            Thread thread = new Thread(() -> { for (int i = 0; i < 20; i++) plugin.run(); }, "loader" + number);
            thread.start();
            thread.join();
            // Names are read some time after a sample. Most of the classes are gone by then.
            if (loads % 16 < 2) Thread.sleep(300);
        } catch (Exception e) { throw new AssertionError(e); }
    }

    static void mounted() { repeat(() -> descend(0)); }
    static void resumed() { Thread.yield(); repeat(() -> descend(0)); }
    static int parked(int depth) { if (depth == 0) resumed(); return depth == 0 ? 0 : parked(depth - 1) + 1; }
    static void virtual(Runnable work) throws Exception {
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work)).join();
    }

    static int large(int x) { for (int i = 0; i < 600; i++) x = spin(x); return x; }
    static int medium(int x) { for (int i = 0; i < 300; i++) x = spin(x); return x; }
    static int small(int x) { for (int i = 0; i < 100; i++) x = spin(x); return x; }
    static void shares() {
        int x = large(1);
        x = medium(x);
        kept = small(x);
    }

    static void sines() { double sum = 0; for (int i = 0; i < 20000; i++) sum += Math.sin(i); kept = sum; }

    static int rounds() {
        int count = 0;
        for (long end = System.nanoTime() + (long) (seconds * 1e9); System.nanoTime() < end; count++) descend(30);
        return count;
    }

    static void nap() { for (int i = 0; i < 10; i++) LockSupport.parkNanos(50_000_000); }

    public static void main(String[] arguments) throws Exception {
        seconds = Double.parseDouble(arguments[1]);
        for (String shape : arguments[0].split(",")) switch (shape) {
            case "calls": repeat(Shapes::calls); break;
            case "sines": repeat(Shapes::sines); break;
            case "jni": System.load(Path.of("jni.so").toAbsolutePath().toString()); repeat(Shapes::jni); break;
            case "deep": repeat(() -> descend(3000)); break;
            case "deoptimised": for (int i = 0; i <= 30000; i++) compiled(new Base(), i == 30000); break;
            case "unloading": repeat(() -> { unloading(); System.gc(); }); break;
            case "virtual": virtual(Shapes::mounted); virtual(() -> parked(50)); break;
            case "shares": repeat(Shapes::shares); break;
            case "rounds": System.out.println(rounds()); break;
            case "nap": nap(); break;
            default: throw new IllegalArgumentException(shape);
        }
        // On a busy machine, the recorder needs a moment to read the process.
        Thread.sleep(500);
    }
}
