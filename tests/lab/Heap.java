import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;

/**
 * A server whose live heap is known. Its arguments are the MiB that it holds at first, the MiB that it then keeps, and
 * optionally the requests that it sends itself each second.
 */
public class Heap {
    static final int CHUNK = 16 << 10;
    static final int TIMEOUT_MILLIS = 5000;
    static final List<byte[]> HELD = new ArrayList<>();
    static volatile byte[] garbage;

    public static void main(String[] arguments) throws InterruptedException, IOException {
        hold(Integer.parseInt(arguments[0]));
        hold(Integer.parseInt(arguments[1]));
        System.out.println("ready");
        if (arguments.length < 3) {
            Thread.currentThread().join();
        }
        try (ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress())) {
            new Thread(() -> serve(server)).start();
            request(server.getLocalPort(), Integer.parseInt(arguments[2]));
        }
    }

    static void hold(int mebibytes) {
        int count = (mebibytes << 20) / CHUNK;
        while (HELD.size() < count) {
            HELD.add(new byte[CHUNK]);
        }
        HELD.subList(count, HELD.size()).clear();
    }

    static void serve(ServerSocket server) {
        while (true) {
            try (Socket client = server.accept()) {
                for (int index = 0; index < 8; index++) {
                    garbage = new byte[CHUNK];
                }
                client.getOutputStream().write(1);
            } catch (IOException error) {
                System.out.println(error);
            }
        }
    }

    /** Prints the totals once a second. */
    static void request(int port, int perSecond) throws InterruptedException {
        long failed = 0;
        for (long sent = 1; ; sent++) {
            try (Socket socket = new Socket()) {
                socket.connect(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), TIMEOUT_MILLIS);
                socket.setSoTimeout(TIMEOUT_MILLIS);
                failed += socket.getInputStream().read() == 1 ? 0 : 1;
            } catch (IOException error) {
                failed++;
            }
            if (sent % perSecond == 0) {
                System.out.println(new StringBuilder("sent ").append(sent).append(" failed ").append(failed));
            }
            Thread.sleep(1000 / perSecond);
        }
    }
}
