import java.util.HashMap;

public class Hot {
    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static int fill() {
        HashMap<String, Integer> rows = new HashMap<>();
        for (int id = 0; id < 20000; id++)
            rows.put("row " + id, id);
        return rows.size();
    }

    public static void main(String[] arguments) {
        for (long round = 0; fibonacci(29) + fill() > 0; round++)
            if (round == 100)
                System.out.println("warm");
    }
}
