/* A workload whose memory is of a known kind, and helpers that run inside the node.
 *
 * load STEP...   runs the steps in order, prints "ready", and idles.
 *   anon=MiB           touch anonymous memory and keep it
 *   cache=MiB          write a file under /data, and then sync it: page cache that is dirty at first
 *   clean=MiB          the same, with a sync after each MiB: page cache that never piles up dirty
 *   leave=MiB          write that file and exit, unless an earlier run has left it
 *   shmem=MiB          write a file under /dev/shm: not reclaimable without swap
 *   misses=COUNT       look up that many missing names: reclaimable slab
 *   names=COUNT        make that many empty files under /dev/shm: slab that looks reclaimable, and is not
 *   work=MILLISECONDS  use that much CPU time
 *   quota              print "quota" and the cgroup's cpu.max
 *   gate               print "gate", and wait for SIGUSR1
 *   exit               end with status 0
 * These go on in the background:
 *   climb=MiB,RATE     on each SIGUSR2: touch that much more, at RATE MiB/s; prints "halfway" and "climbed"
 *   churn=MiB          allocate, touch, hold, free, pause
 *   spike=MiB,SECONDS  hold that much for three seconds, print "spiked", rest for SECONDS
 *   blip=MiB,SECONDS   touch that much and free it at once, then rest for SECONDS
 *   reread             read the cache file again and again
 *   spin               burn CPU
 *   share              use an even part of the millicores in /share/total, beside the others in /share/replicas
 *   echo=PORT          a TCP echo server that touches its heap for each request; "GET " gets HTTP 200
 * SIGUSR1 frees the anon and the climbed memory. SIGHUP reads the cache file once more.
 *
 * load await {FILE TEST TEXT}... SECONDS    exits with 0 once a file's content passes its test, which is one
 *                                           of "is", "not", "has" and "lacks"; a missing file passes only "lacks"
 * load attach SOCKET COMMAND ARG ARG        gives a JVM one command, and prints its answer
 * load mute SOCKET                          accepts every connection, and never answers
 * load record FILE...                       prints "MICROSECONDS INDEX CONTENT" for each file at the start
 *                                           and at each change, until standard input closes; answers
 *                                           input with "MICROSECONDS" */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, MIB = 1 << 20, MAX_FILES = 32, MAX_VALUE = 128 };
static const char CACHE[] = "/data/cache";

struct region { char *start; size_t size; };
static struct region kept, climbed;
static atomic_bool freed;
static sem_t climb_now;
static char block[MIB], replica[] = "/share/replicas/XXXXXX";
static long climb_rate, churn_mib, spike_mib, spike_rest, blip_mib, blip_rest;

static _Noreturn void die(const char *what) { perror(what); exit(1); }

static long long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static struct region reserve(size_t size) {
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) die("mmap");
    return (struct region){start, size};
}

static struct region touch(struct region region) {
    for (size_t i = 0; i < region.size; i += PAGE) ((volatile char *)region.start)[i] = 1;
    return region;
}

static void unmap(struct region region) { munmap(region.start, region.size); }

static void fill(const char *path, long mib, int flags) {
    int fd = open(path, O_CREAT | O_WRONLY | O_TRUNC | flags, 0600);
    if (fd < 0) die(path);
    while (mib--) if (write(fd, block, MIB) != MIB) die("write");
    if (fsync(fd) || close(fd)) die("fsync");
}

static void leave(long mib) {
    if (!access(CACHE, F_OK)) return;
    fill(CACHE, mib, 0);
    exit(0);
}

static void name_files(const char *directory, long count, int flags) {
    int parent = open(directory, O_RDONLY);
    if (parent < 0) die(directory);
    while (count--) {
        char name[32];
        snprintf(name, sizeof name, "name-%ld", count);
        int fd = openat(parent, name, flags, 0600);
        if (fd >= 0) close(fd);
        else if (flags & O_CREAT) die(name);
    }
    close(parent);
}

static void read_cache(void) {
    int fd = open(CACHE, O_RDONLY);
    if (fd < 0) die(CACHE);
    while (read(fd, block, MIB) > 0) {}
    close(fd);
}

static void background(void *(*job)(void *), long argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, job, (void *)argument)) die("pthread_create");
    pthread_detach(thread);
}

static void *climb(void *unused) {
    while (!sem_wait(&climb_now)) {
        long long next = microseconds();
        for (size_t done = 0; done < climbed.size && !freed; done += MIB) {
            touch((struct region){climbed.start + done, MIB});
            if (done / MIB == climbed.size / MIB / 2) puts("halfway");
            long long early = (next += 1000000 / climb_rate) - microseconds();
            if (early > 0) usleep(early);
        }
        puts("climbed");
    }
    return unused;
}

static void *churn(void *unused) {
    for (;; usleep(50000)) {
        struct region held = touch(reserve(churn_mib * MIB));
        usleep(200000); /* the lab observes for only 25 samples, which can all miss a briefer peak */
        unmap(held);
    }
    return unused;
}

static void *spike(void *unused) {
    for (;; sleep(spike_rest)) {
        struct region held = touch(reserve(spike_mib * MIB));
        sleep(3);
        unmap(held);
        puts("spiked");
    }
    return unused;
}

static void *blip(void *unused) {
    for (;; sleep(blip_rest)) {
        unmap(touch(reserve(blip_mib * MIB)));
        puts("blipped");
    }
    return unused;
}

static void *reread(void *unused) {
    for (;; usleep(200000)) read_cache();
    return unused;
}

static void *spin(void *unused) {
    for (;;) {}
    return unused;
}

static void *answer(void *connection) {
    static const char ok[] = "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n";
    int fd = (long)connection;
    char request[PAGE];
    for (ssize_t size; (size = read(fd, request, sizeof request)) > 0;) {
        /* Fresh pages, so that a fence or a full cgroup shows in the time of the reply. */
        unmap(touch(reserve(64 * PAGE)));
        bool http = size >= 4 && !memcmp(request, "GET ", 4);
        if (send(fd, http ? ok : request, http ? sizeof ok - 1 : (size_t)size, MSG_NOSIGNAL) < 0 || http) break;
    }
    close(fd);
    return NULL;
}

static void *serve(void *listener) {
    for (int fd; (fd = accept((long)listener, NULL, NULL)) >= 0;) background(answer, fd);
    die("accept");
}

static int listen_on(long port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 64))
        die("listen");
    return fd;
}

static bool slurp(const char *path, char *text, size_t room);

static void print_quota(void) {
    char quota[MAX_VALUE];
    if (!slurp("/sys/fs/cgroup/cpu.max", quota, sizeof quota)) die("cpu.max");
    printf("quota %s\n", quota);
}

static void wait_at_gate(void) {
    sigset_t signals;
    int number;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    puts("gate");
    while (!sigwait(&signals, &number) && number == SIGUSR2) sem_post(&climb_now);
}

static void work(long milliseconds) {
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {}
}

static long count_replicas(void) {
    DIR *replicas = opendir("/share/replicas");
    if (!replicas) die("/share/replicas");
    long count = 0;
    for (struct dirent *entry; (entry = readdir(replicas));) count += entry->d_name[0] != '.';
    closedir(replicas);
    return count ? count : 1;
}

/* It goes by the process's own CPU time, so what it takes to look at the files is part of its share. */
static void *share(void *unused) {
    if (mkstemp(replica) < 0) die(replica);
    char text[MAX_VALUE];
    for (long long then = microseconds(), due = clock();; usleep(500000)) {
        long long now = microseconds(), total = slurp("/share/total", text, sizeof text) ? atol(text) : 0;
        due = total ? due + (now - then) * total / 1000 / count_replicas() : clock();
        then = now;
        while (clock() < due) {}
    }
    return unused;
}

static bool step(const char *word) {
    long n;
    if (sscanf(word, "anon=%ld", &n) == 1) kept = touch(reserve(n * MIB));
    else if (sscanf(word, "cache=%ld", &n) == 1) fill(CACHE, n, 0);
    else if (sscanf(word, "clean=%ld", &n) == 1) fill(CACHE, n, O_DSYNC);
    else if (sscanf(word, "leave=%ld", &n) == 1) leave(n);
    else if (sscanf(word, "shmem=%ld", &n) == 1) fill("/dev/shm/load", n, 0);
    else if (sscanf(word, "misses=%ld", &n) == 1) name_files("/data", n, O_RDONLY);
    else if (sscanf(word, "names=%ld", &n) == 1) name_files("/dev/shm", n, O_CREAT | O_WRONLY);
    else if (sscanf(word, "climb=%ld,%ld", &n, &climb_rate) == 2 && climb_rate > 0) {
        climbed = reserve(n * MIB);
        background(climb, 0);
    }
    else if (sscanf(word, "churn=%ld", &churn_mib) == 1) background(churn, 0);
    else if (sscanf(word, "spike=%ld,%ld", &spike_mib, &spike_rest) == 2) background(spike, 0);
    else if (sscanf(word, "blip=%ld,%ld", &blip_mib, &blip_rest) == 2) background(blip, 0);
    else if (sscanf(word, "echo=%ld", &n) == 1) background(serve, listen_on(n));
    else if (sscanf(word, "work=%ld", &n) == 1) work(n);
    else if (!strcmp(word, "quota")) print_quota();
    else if (!strcmp(word, "gate")) wait_at_gate();
    else if (!strcmp(word, "exit")) exit(0);
    else if (!strcmp(word, "reread")) background(reread, 0);
    else if (!strcmp(word, "spin")) background(spin, 0);
    else if (!strcmp(word, "share")) background(share, 0);
    else return false;
    return true;
}

static void quit(int number) { (void)number; unlink(replica); _exit(0); }

static int workload(char **steps) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGTERM, quit); /* process 1 ignores a signal that has no handler */
    sem_init(&climb_now, 0, 0);
    for (; *steps; steps++)
        if (!step(*steps)) { fprintf(stderr, "unknown argument: %s\n", *steps); return 2; }
    puts("ready");
    for (int number; !sigwait(&signals, &number);) {
        if (number == SIGHUP) read_cache();
        else if (number == SIGUSR2) { freed = false; sem_post(&climb_now); }
        else {
            freed = true;
            madvise(kept.start, kept.size, MADV_DONTNEED);
            madvise(climbed.start, climbed.size, MADV_DONTNEED);
        }
    }
    return 1;
}

/* Reads a file without its last newline. */
static bool slurp(const char *path, char *text, size_t room) {
    int fd = open(path, O_RDONLY);
    if (fd < 0) return false;
    ssize_t size = read(fd, text, room - 1);
    close(fd);
    if (size < 0) return false;
    text[size - (size && text[size - 1] == '\n')] = 0;
    return true;
}

/* Sleeps until a watched file is written, or briefly: not every change is announced. False once `input` closes. */
static bool doze(int watcher, int input) {
    struct pollfd fds[] = {{watcher, POLLIN, 0}, {input, POLLIN, 0}};
    char events[PAGE];
    poll(fds, 2, 100);
    if (fds[0].revents && read(watcher, events, sizeof events) < 0) die("inotify");
    if (!fds[1].revents) return true;
    return read(input, events, sizeof events) > 0 && printf("%lld\n", microseconds()) > 0;
}

static bool passes(const char *path, const char *test, const char *wanted) {
    bool readable = slurp(path, block, MIB);
    if (!strcmp(test, "lacks")) return !readable || !strstr(block, wanted);
    if (!readable) return false;
    if (!strcmp(test, "has")) return strstr(block, wanted);
    bool same = !strcmp(block, wanted);
    return !strcmp(test, "not") ? !same : same;
}

/* Each three words are a file, a test and a text. */
static int await(char **words, int count, long seconds) {
    int watcher = inotify_init();
    inotify_add_watch(watcher, words[0], IN_MODIFY);
    for (long long end = microseconds() + seconds * 1000000; microseconds() < end; doze(watcher, -1))
        for (int i = 0; i < count; i += 3)
            if (passes(words[i], words[i + 1], words[i + 2])) return 0;
    if (!slurp(words[0], block, MIB)) strcpy(block, "nothing that can be read");
    fprintf(stderr, "waited %ld s until %s %s \"%s\"; it holds \"%.200s\"\n", seconds, words[0], words[1], words[2], block);
    return 1;
}

static int record(char **paths, int count) {
    static char last[MAX_FILES][MAX_VALUE];
    int watcher = inotify_init();
    for (int i = 0; i < count; i++)
        if (inotify_add_watch(watcher, paths[i], IN_MODIFY) < 0) die(paths[i]);
    if (nice(-20) == -1) perror("nice"); /* a value that stands only briefly must still be seen */
    for (bool open = true;; open = doze(watcher, STDIN_FILENO)) {
        long long now = microseconds();
        for (int i = 0; i < count; i++) {
            char value[MAX_VALUE];
            if (!slurp(paths[i], value, sizeof value)) continue;
            for (char *end; (end = strchr(value, '\n'));) *end = ' ';
            if (!strcmp(value, last[i])) continue;
            printf("%lld %d %s\n", now, i, strcpy(last[i], value));
        }
        if (!open) return 0;
    }
}

static int mute(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 64)) die(path);
    while (accept(fd, NULL, NULL) >= 0) puts("accepted");
    die("accept");
}

static int attach(const char *path, char **words) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address)) die(path);
    dprintf(fd, "1%c%s%c%s%c%s%c%c", 0, words[0], 0, words[1], 0, words[2], 0, 0);
    for (char byte; read(fd, &byte, 1) == 1;) putchar(byte);
    return 0;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc >= 6 && argc % 3 == 0 && !strcmp(argv[1], "await")) return await(argv + 2, argc - 3, atol(argv[argc - 1]));
    if (argc == 6 && !strcmp(argv[1], "attach")) return attach(argv[2], argv + 3);
    if (argc == 3 && !strcmp(argv[1], "mute")) return mute(argv[2]);
    if (argc > 2 && argc - 2 <= MAX_FILES && !strcmp(argv[1], "record")) return record(argv + 2, argc - 2);
    return workload(argv + 1);
}
