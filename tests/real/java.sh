# shellcheck shell=bash
cat >Main.java <<'END'
public class Main {
    static int deep(int n) { return deep(n + 1) + 1; }
    public static void main(String[] arguments) throws Exception {
        System.out.println(java.util.stream.IntStream.range(0, 3000000).parallel()
            .mapToObj(Integer::toString).mapToLong(String::hashCode).sum());
        try { deep(0); } catch (StackOverflowError error) { System.out.println("too deep"); }
        int caught = 0;
        for (int i = 0; i < 100000; i++)
            try { (i % 2 == 0 ? null : "").length(); } catch (NullPointerException e) { caught++; }
        System.gc();
        System.out.println(caught + " " + new ProcessBuilder("false").start().waitFor());
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
        System.exit(4);
    }
}
END
run java Main.java
