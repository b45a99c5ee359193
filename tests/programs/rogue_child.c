/* Under `pprofd run --supervise`: has one child misbehave towards the gatherer until it is stopped,
 * and another do honest work. */
#include "collector/base/raw_syscall.h"
#include "collector/capture/supervised/join.h"
#include "commands.h"

#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define HOUR_NS (3600 * SECOND_NS)

enum { FDS_MAX = 253 };

static struct family_key key;
static const uint32_t *doorbell;
static pid_t rogue;

NOINLINE static void invented(void)
{
    spin(1);
}

static void nap(void)
{
    usleep(1000);
}

/* A channel of its own making, so that its library's is left whole. */
static struct channel *join_afresh(void)
{
    int fd;
    struct channel *const channel = join_make_channel(NULL, &fd);
    CHECK(channel, "no channel");
    join_supervisor(&key, doorbell, fd, (struct hello){.image = 1});
    return channel;
}

static void claim_hours(struct channel *channel)
{
    const struct ring ring = channel_shared_ring(channel, 0);
    const struct {
        struct record record;
        uint64_t address;
    } sample = {{PROFILE_CPU, .count = 1, .slot = NO_SLOT, .values = {HOUR_NS}},
                (uintptr_t)invented};
    uint64_t *const words = ring_reserve(&ring, sizeof sample / sizeof *words);
    if (words) {
        memcpy(words, &sample, sizeof sample);
        ring_commit(&ring, sizeof sample / sizeof *words);
    }
    channel->used = 1;
    channel->threads[0].unsampled_ns = channel->threads[0].lost_ns = HOUR_NS;
    channel->pending = true;
}

static void call(struct channel *channel)
{
    channel->calls = CALL_FIRST_UNUSED - 1;
    channel->asked++;
    doorbell_ring(doorbell);
}

static void scribble(void)
{
    struct channel *const channel = join_afresh();
    uint32_t *const words = (uint32_t *)channel;
    for (uint64_t turn = 1;; turn++) {
        const size_t size =
            turn % 2 ? offsetof(struct channel, threads[4]) : offsetof(struct channel, rules);
        const uint64_t random = hash_word(turn);
        words[random % (size / sizeof *words)] = (uint32_t)(random >> 32) >> turn / 2 % 32;
    }
}

static void boast(void)
{
    for (struct channel *const channel = join_afresh();; nap())
        claim_hours(channel);
}

static void rejoin(void)
{
    for (;; nap()) {
        struct channel *const channel = join_afresh();
        claim_hours(channel);
        munmap(channel, sizeof(struct shared_channel));
    }
}

static void multiply(void)
{
    for (;; nap()) {
        const long child = _Fork();
        if (child == 0) {
            claim_hours(join_afresh());
            RAW_SYSCALL(SYS_exit_group, 0);
        }
        waitpid(child, NULL, 0);
    }
}

/* It always has more to be read, every slot taken, and new code to be scanned. */
static void flood(void)
{
    for (struct channel *const channel = join_afresh();; call(channel)) {
        for (int i = 0; i < THREADS_MAX; i++) {
            claim_hours(channel);
            struct thread_slot *const slot = &channel->threads[i];
            slot->state = THREAD_LIVE;
            slot->foreign = true;
            slot->tid = 1 + i;
            slot->start_address = (uintptr_t)invented;
            slot->lock.state = LOCK_HELD;
            slot->lost_ns = HOUR_NS;
            channel->generation++;
            channel->used = THREADS_MAX;
        }
        channel->thread_changes++;
    }
}

static void send_hello(struct hello hello, size_t size, const int *fds, size_t count)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(FDS_MAX * sizeof *fds)];
    } control = {.header = {CMSG_LEN(count * sizeof *fds), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), fds, count * sizeof *fds);
    const struct msghdr message = {.msg_iov = &(struct iovec){&hello, size},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = count ? CMSG_SPACE(count * sizeof *fds) : 0};
    const int link = family_connect(&key);
    sendmsg(link, &message, MSG_NOSIGNAL);
    close(link);
}

static int memory_file(off_t size, int seals)
{
    const int fd = memfd_create("rogue", MFD_ALLOW_SEALING);
    CHECK(ftruncate(fd, size) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0, "memfd: %m");
    return fd;
}

static void babble(void)
{
    const struct hello hello = {.version = HELLO_VERSION, .secret = {key.secret[0], key.secret[1]}};
    const off_t size = sizeof(struct shared_channel);
    int pipe_ends[2], many[FDS_MAX];
    CHECK(pipe(pipe_ends) == 0, "pipe: %m");
    const int sound = memory_file(size, F_SEAL_SHRINK),
              own_maps = open("/proc/self/maps", O_RDONLY);
    const int channels[] = {pipe_ends[0], own_maps, memory_file(size, 0),
                            memory_file(1, F_SEAL_SHRINK),
                            memory_file(size, F_SEAL_SHRINK | F_SEAL_WRITE)};
    for (int i = 0; i < FDS_MAX; i++)
        many[i] = pipe_ends[1];
    for (;; nap()) {
        for (int i = 0; i < COUNT(channels); i++)
            send_hello(hello, sizeof hello, &channels[i], 1);
        send_hello(hello, sizeof hello, (int[]){sound, pipe_ends[0], own_maps}, 3);
        send_hello(hello, sizeof hello, many, 0);
        send_hello(hello, sizeof hello, many, FDS_MAX);
        send_hello(hello, sizeof hello - 1, &sound, 1);
        send_hello((struct hello){.version = HELLO_VERSION}, sizeof hello, many, FDS_MAX);
    }
}

static long start_rogue(long misdeed)
{
    void (*const misdeeds[])(void) = {scribble, boast, rejoin, multiply, flood, babble};
    if ((rogue = fork()) == 0)
        misdeeds[misdeed]();
    return rogue;
}

/* Returns the CPU time that the kernel counted for it and its children. */
static long stop_rogue(NO_ARGUMENT)
{
    struct rusage usage;
    int status;
    kill(rogue, SIGKILL);
    CHECK(wait4(rogue, &status, 0, &usage) == rogue && status == SIGKILL, "it ended by itself");
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND_NS +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND_NS;
}

NOINLINE static void honest_work(void)
{
    burn(0.5);
}

static int orders[2];

/* It works when it is told to, so that it has joined by the time that the other begins. */
static long start_sibling(NO_ARGUMENT)
{
    char byte;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, orders) == 0, "socketpair: %m");
    const pid_t sibling = fork();
    if (sibling != 0)
        return read(orders[0], &byte, 1) == 1 ? sibling : -1;
    while (write(orders[1], "", 1) == 1 && read(orders[1], &byte, 1) == 1)
        honest_work();
    _exit(0);
}

static long work(NO_ARGUMENT)
{
    char byte;
    return write(orders[0], "", 1) + read(orders[0], &byte, 1);
}

static void *work_briefly(void *unused)
{
    burn(0.02);
    return unused;
}

/* Leaves its library's channel as a gatherer might that ended at the worst moment, and goes on. */
static long outlive_gatherer(NO_ARGUMENT)
{
    FILE *const maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX] = "";
    while (!strstr(line, "memfd:pprofd"))
        CHECK(maps && fgets(line, sizeof line, maps), "no channel");
    struct channel *const channel = (struct channel *)strtoul(line, NULL, 16);
    channel->signalling = channel->gathering = true;
    for (int i = 0; i < SHARED_RINGS; i++)
        channel->shared[i].lock.state = LOCK_HELD;
    for (int i = 0; i < THREADS_MAX; i++)
        channel->threads[i].lock.state = LOCK_HELD;
    run_threads(4, work_briefly);
    work_briefly(NULL);
    CHECK(dlclose(dlopen("libm.so.6", RTLD_NOW)) == 0, "%s", dlerror());
    return execlp("echo", "echo", "outlived", NULL);
}

static long ready(NO_ARGUMENT)
{
    return 0;
}

/* Closing it waits for a peer that never reads. */
static int lingering_socket(const struct sockaddr_in *address)
{
    static const char bytes[64 << 10];
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 3600}, sizeof(struct linger));
    CHECK(connect(fd, (const struct sockaddr *)address, sizeof *address) == 0, "connect: %m");
    while (send(fd, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        continue;
    return fd;
}

/* The gatherer must be stopped, so that its copies are the last. */
static long send_lingering(long with_secret)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){1}, sizeof(int));
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, 1024) == 0 &&
              getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0,
          "listen: %m");
    const struct hello hello = {HELLO_VERSION, {key.secret[0] + !with_secret, key.secret[1]}};
    for (int batch = 0; batch < 3; batch++) {
        int fds[100];
        for (int i = 0; i < COUNT(fds); i++)
            fds[i] = lingering_socket(&address);
        send_hello(hello, sizeof hello, fds, COUNT(fds));
        for (int i = 0; i < COUNT(fds); i++)
            close(fds[i]);
    }
    return 0;
}

/* Returns once it has moved the gatherer's thread to another futex, and that has come back. */
static long divert_doorbell(long word)
{
    static uint32_t elsewhere;
    while (RAW_SYSCALL(SYS_futex, doorbell + word, FUTEX_CMP_REQUEUE, 0, 1, &elsewhere,
                       doorbell[word]) < 1)
        nap();
    while (!doorbell_has_waiter(doorbell, word))
        nap();
    return 1;
}

/* Maps code whose path leads into a file system that never answers. */
static long map_from_dead_mount(NO_ARGUMENT)
{
    char options[96];
    const int file = open("dead/code", O_RDONLY), device = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
             device);
    if (mount("dead", "dead", "fuse", 0, options) < 0)
        return 0;
    CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED, "mmap: %m");
    CHECK(dlopen("libm.so.6", RTLD_NOW), "%s", dlerror());
    return 1;
}

int main(void)
{
    static const struct command commands[] = {{"start_rogue", start_rogue},
                                              {"stop_rogue", stop_rogue},
                                              {"start_sibling", start_sibling},
                                              {"work", work},
                                              {"ready", ready},
                                              {"send_lingering", send_lingering},
                                              {"divert_doorbell", divert_doorbell},
                                              {"map_from_dead_mount", map_from_dead_mount},
                                              {"outlive_gatherer", outlive_gatherer}};
    Dl_info library;
    CHECK(family_key_parse(getenv(SUPERVISOR_VARIABLE), NULL, &key) &&
              dladdr(dlsym(RTLD_DEFAULT, "pprofd_start"), &library),
          "not supervised");
    doorbell = doorbell_find(library.dli_fbase, &key);
    return obey(commands, COUNT(commands));
}
