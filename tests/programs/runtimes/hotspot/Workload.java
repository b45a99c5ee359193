package example;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.HashMap;
import java.util.stream.IntStream;

/** Makes every kind of frame, in turn, for ever. Each call of one of its own methods is on a line
 * that names the callee, which the tests check. Its argument is the library of natives.c. */
public class Workload {
    static volatile long sink;
    static final Object lock = new Object();

    interface Shape {
        int area(int scale);
    }

    static final Shape[] shapes = {new Square(), new Circle(), new Line()};

    static class Square implements Shape {
        public int area(int scale) { return scale * scale; }
    }

    static class Circle implements Shape {
        public int area(int scale) { return 3 * scale * scale; }
    }

    static class Line implements Shape {
        public int area(int scale) { return 0; }
    }

    static int dispatch() {
        int sum = 0;
        for (int i = 0; i < 100000; i++)
            sum += shapes[i % 3].area(i);
        return sum;
    }

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static long inner(long value) {
        for (long i = 0; i < 300; i++)
            value = value * 31 + i;
        return value;
    }

    static long middle(long value) {
        return inner(value) + 1;
    }

    static long outer() {
        long value = 0;
        for (int i = 0; i < 2000; i++)
            value = middle(value);
        return value;
    }

    static int allocate() {
        HashMap<String, int[]> rows = new HashMap<>();
        int[] row = new int[256];
        for (int id = 0; id < 3000; id++)
            rows.put("row " + id, row.clone());
        return rows.size();
    }

    static int fail(int depth) {
        if (depth == 0)
            throw new IllegalStateException();
        return fail(depth - 1) + 1;
    }

    static int recover() {
        int caught = 0;
        for (int i = 0; i < 100; i++) {
            try {
                fail(5);
            } catch (IllegalStateException expected) {
                caught++;
            }
        }
        return caught;
    }

    static native long inNative(int rounds);

    static long calledBack(long value) {
        return middle(value);
    }

    static long indirect(MethodHandle handle) throws Throwable {
        long value = IntStream.range(0, 10000).map(i -> i * 3).filter(i -> i % 2 == 0).sum();
        for (int i = 0; i < 1000; i++)
            value = (long) handle.invokeExact(value);
        return value;
    }

    static long größe𝒳(long value) {
        return inner(value);
    }

    static void work() throws Throwable {
        MethodHandle handle = MethodHandles.lookup().findStatic(
            Workload.class, "größe𝒳", MethodType.methodType(long.class, long.class));
        for (int round = 0;; round++) {
            sink += dispatch();
            sink += fibonacci(25);
            sink += outer();
            sink += allocate();
            sink += recover();
            sink += inNative(1000);
            sink += indirect(handle);
            if (round == 30)
                System.out.println("warm");
        }
    }

    static native void sleepInNative();

    static void holdLock() {
        synchronized (lock) {
            new Thread(Workload::wantLock, "blocked").start();
            sleepInNative();
        }
    }

    static void wantLock() {
        synchronized (lock) {
            sink++;
        }
    }

    static void nap() {
        try {
            Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException unexpected) {
            sink++;
        }
    }

    public static void main(String[] arguments) throws Throwable {
        System.load(arguments[0]);
        new Thread(Workload::holdLock, "holder").start();
        new Thread(Workload::nap, "napper").start();
        Thread worker = new Thread(() -> {
            try {
                work();
            } catch (Throwable error) {
                error.printStackTrace();
            }
        }, "worker");
        worker.start();
        worker.join();
    }
}
