/** Holds a small heap, far below the size that the JVM has chosen for it. */
public class Hold {
    static final byte[] HELD = new byte[16 << 20];

    public static void main(String[] arguments) throws InterruptedException {
        System.out.println("ready");
        Thread.currentThread().join();
    }
}
