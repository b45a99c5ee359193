package example;

import java.util.Arrays;
import java.util.Random;
import java.util.TreeMap;

/** Only Java code, which is all that Flight Recorder samples. It ends at a line of input. */
public class Mix {
    static volatile long sink;

    static void sort(Random random) {
        int[] numbers = new int[20000];
        Arrays.setAll(numbers, i -> random.nextInt());
        Arrays.sort(numbers);
    }

    static long collatz(long start) {
        long steps = 0;
        for (long n = start; n != 1; steps++)
            n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        return steps;
    }

    static void search(TreeMap<Integer, Integer> tree) {
        for (int i = 0; i < 20000; i++)
            sink += tree.get(i * 7919 % tree.size());
    }

    public static void main(String[] arguments) throws Exception {
        Random random = new Random(1);
        TreeMap<Integer, Integer> tree = new TreeMap<>();
        for (int i = 0; i < 5000; i++)
            tree.put(i, i);
        for (int round = 0; System.in.available() == 0; round++) {
            sort(random);
            search(tree);
            for (long start = 1; start < 5000; start++)
                sink += collatz(start);
            if (round == 100)
                System.out.println("warm");
        }
    }
}
