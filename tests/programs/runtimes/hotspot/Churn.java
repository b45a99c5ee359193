package example;

import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/** Loads, compiles and unloads classes that differ only in name, so that each takes the memory of
 * an earlier one. Class PayloadN is only ever called from viaN. Its arguments are how many seconds
 * to go on, and the most calls to make of one class. What it prints does not depend on timing. */
public class Churn {
    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static long repeat(LongUnaryOperator payload, int calls) {
        long value = 0;
        for (int i = 0; i < calls; i++)
            value = payload.applyAsLong(value);
        return value;
    }

    static long via0(LongUnaryOperator payload, int calls) { return repeat(payload, calls); }
    static long via1(LongUnaryOperator payload, int calls) { return repeat(payload, calls); }
    static long via2(LongUnaryOperator payload, int calls) { return repeat(payload, calls); }

    static long round(String template, int number, int calls) throws Exception {
        byte[] bytes =
            template.replace("PayloadX", "Payload" + number).getBytes(StandardCharsets.ISO_8859_1);
        LongUnaryOperator payload =
            (LongUnaryOperator) new Loader().define(bytes).getConstructor().newInstance();
        return number == 0 ? via0(payload, calls)
             : number == 1 ? via1(payload, calls) : via2(payload, calls);
    }

    public static void main(String[] arguments) throws Exception {
        String template = new String(
            Churn.class.getResourceAsStream("PayloadX.class").readAllBytes(),
            StandardCharsets.ISO_8859_1);
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1000000000L;
        int calls = Integer.parseInt(arguments[1]);
        long expected = round(template, 0, calls);
        for (int i = 1; System.nanoTime() < end; i++) {
            if (round(template, i % 3, calls) != expected)
                throw new AssertionError("round " + i);
            System.gc();
        }
        System.out.println("result " + expected);
    }
}
