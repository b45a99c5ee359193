package example;

import java.util.function.LongUnaryOperator;

/** See Churn.java. */
public class PayloadX implements LongUnaryOperator {
    static long mix(long value, int i) {
        return value * 31 + i;
    }

    public long applyAsLong(long value) {
        for (int i = 0; i < 1000; i++)
            value = mix(value, i);
        return value;
    }
}
