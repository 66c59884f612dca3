import java.io.IOException;
import java.net.ServerSocket;

/** Holds a small heap, far below the size that the JVM has chosen for it. Given a port, it listens there. */
public class Hold {
    static final byte[] HELD = new byte[16 << 20];

    public static void main(String[] arguments) throws InterruptedException, IOException {
        System.out.println("ready");
        if (arguments.length == 0) {
            Thread.currentThread().join();
        }
        try (ServerSocket server = new ServerSocket(Integer.parseInt(arguments[0]))) {
            while (true) {
                server.accept().close();
            }
        }
    }
}
