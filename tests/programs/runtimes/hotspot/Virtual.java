package example;

/** Two virtual threads: one never yields, and one comes back from yielding under many frames. It is
 * compiled for Java 11, so it starts them by reflection. */
public class Virtual {
    static volatile long sink;

    static void spin() {
        for (int i = 0; i < 100000; i++)
            sink += i;
    }

    static void steady() {
        for (;;)
            spin();
    }

    static void descend(int depth) {
        if (depth > 0)
            descend(depth - 1);
        else
            Thread.yield();
        if (depth % 10 == 0)
            spin();
    }

    static void yielding() {
        for (;;)
            descend(30);
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "2");
        for (Runnable task : new Runnable[] {Virtual::steady, Virtual::yielding})
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        Thread.sleep(Long.MAX_VALUE);
    }
}
