package example;

import javax.tools.ToolProvider;

/** Runs javac, and then waits for a line, so that its profile can be fetched. */
public class Compile {
    public static void main(String[] arguments) throws Exception {
        int status = ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments);
        System.out.println("status " + status);
        System.in.read();
    }
}
