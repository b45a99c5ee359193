/* Joins its own family as a member that misbehaves, in the way that each command names. A command
 * returns 1 if the leader hung up on it. */
#include "collector/channel/family_key.h"
#include "collector/embedded/wire.h"
#include "tests/programs/commands.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { NOBODY = 65534, RENEWALS = 20, BRIEF_US = 6000 };

static struct family_key key;
static struct message message;

static int connect_as_stranger(void)
{
    const int link = family_connect(&key);
    CHECK(link >= 0, "cannot connect: %s", strerror(-link));
    return link;
}

static int say_hello(uint64_t secret)
{
    const int link = connect_as_stranger();
    message = (struct message){MESSAGE_HELLO, .hello = {wire_version(), {secret, key.secret[1]}}};
    wire_send(link, &message, wire_size(MESSAGE_HELLO), NULL, 0);
    return link;
}

static long hung_up(int link)
{
    return poll(&(struct pollfd){link, POLLRDHUP, 0}, 1, 20000) == 1;
}

static void send_message(int link, size_t size, const int *fd)
{
    while (wire_send(link, &message, size, fd, fd != NULL) == -EAGAIN)
        poll(&(struct pollfd){link, POLLOUT, 0}, 1, -1);
}

static void send_sample(int link, struct sample sample, frame_t frame)
{
    static const char name[] = "invented\n\n0";
    sample.pid = 1;
    sample.time_ns = (int64_t)(now() * 1e9);
    sample.frames = &frame;
    sample.frame_count = 1;
    sample.text = name;
    sample.text_size = sizeof name;
    CLEANUP(buffer_free) struct buffer bytes = {0};
    wire_append_sample(&bytes, &sample);
    message.type = MESSAGE_SAMPLES;
    memcpy(message.samples, bytes.data, bytes.size);
    send_message(link, sizeof message.type + bytes.size, NULL);
}

static void claim(int link, int64_t cpu_ns)
{
    send_sample(link, (struct sample){.values = {cpu_ns}}, frame_make(FRAME_TEXT, 0));
}

/* Returns once the leader has read everything. */
static long leave(int link)
{
    shutdown(link, SHUT_WR);
    const long result = hung_up(link);
    close(link);
    return result;
}

static long wrong_secret(NO_ARGUMENT)
{
    const int link = say_hello(~key.secret[0]);
    claim(link, 10000000);
    return hung_up(link);
}

static long nonsense(NO_ARGUMENT)
{
    const int link = say_hello(key.secret[0]);
    memset(message.samples, 0xff, 256);
    message.type = MESSAGE_SAMPLES;
    wire_send(link, &message, 256, NULL, 0);
    return hung_up(link);
}

static long impossible_time(NO_ARGUMENT)
{
    const int link = say_hello(key.secret[0]);
    claim(link, INT64_C(1) << 51);
    return hung_up(link);
}

/* It claims to be process 1, and then answers nothing. */
static long impostor(NO_ARGUMENT)
{
    claim(say_hello(key.secret[0]), 10000000);
    return 0;
}

static long crowd(NO_ARGUMENT)
{
    const int first = connect_as_stranger();
    for (int i = 0; i < 100; i++)
        connect_as_stranger();
    return hung_up(first);
}

static long claim_and_leave(NO_ARGUMENT)
{
    const int link = say_hello(key.secret[0]);
    claim(link, 30 * INT64_C(1000000000));
    message = (struct message){MESSAGE_REPORT};
    message.report.counters.values[COUNTER_SAMPLED_NS] = UINT64_C(1) << 47;
    send_message(link, wire_size(MESSAGE_REPORT), NULL);
    return leave(link);
}

static long in_child(long (*run)(long), long argument)
{
    const pid_t child = fork();
    if (child == 0)
        _exit(run(argument) == 1 ? 0 : 1);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    return child;
}

static long reconnect(long times)
{
    for (long i = 0; i < times; i++)
        claim_and_leave(0);
    return 1;
}

static long execute(long times)
{
    char left[32];
    snprintf(left, sizeof left, "%ld", times - 1);
    if (claim_and_leave(0) && times > 1)
        execl("/proc/self/exe", "rogue_member", left, NULL);
    return times == 1;
}

/* These three return the CPU time that the children really used, in microseconds. */
static long children_time(void)
{
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 + used.ru_utime.tv_usec +
           used.ru_stime.tv_usec;
}

static long reconnecting(NO_ARGUMENT)
{
    in_child(reconnect, RENEWALS);
    return children_time();
}

static long executing(NO_ARGUMENT)
{
    in_child(execute, RENEWALS);
    return children_time();
}

static long forking(long times)
{
    for (long i = 0; i < times; i++)
        in_child(claim_and_leave, 0);
    return children_time();
}

NOINLINE static void brief_work(void)
{
    burn(BRIEF_US / 1e6);
}

/* These two return the CPU time of the children's work, in microseconds. */
static long reaping(long times)
{
    for (long i = 0; i < times; i++) {
        if (fork() == 0) {
            brief_work();
            _exit(0);
        }
        wait(NULL);
    }
    return times * BRIEF_US;
}

/* The kernel then adds their time to no total. */
static long not_reaping(long times)
{
    signal(SIGCHLD, SIG_IGN);
    return reaping(times);
}

/* Claims its time once in each of the two streams that a fast request reads. */
static long claim_twice(NO_ARGUMENT)
{
    const int link = say_hello(key.secret[0]);
    const int64_t used_ns = (int64_t)(burn(0.5) * 1e9);
    send_sample(link, (struct sample){.stream = CPU_STREAM_FAST, .values = {used_ns}},
                frame_make(FRAME_TEXT, 0));
    claim(link, used_ns);
    return leave(link);
}

static long doubling(NO_ARGUMENT)
{
    in_child(claim_twice, 0);
    return children_time();
}

/* Each of four stacks gets more than a total can hold. */
static long overflow(long kind)
{
    const int64_t large = (INT64_C(1) << 52) - 1;
    const int link = say_hello(key.secret[0]);
    for (int i = 0; i < 4 * 2100; i++)
        send_sample(
            link, (struct sample){.kind = kind, .thread = {'a' + i % 4}, .values = {large, large}},
            frame_make(FRAME_TEXT, 0));
    send_sample(link, (struct sample){.kind = kind, .thread = "small", .values = {1, 1000}},
                frame_make(FRAME_TEXT, 0));
    return leave(link);
}

/* Sends the file ./stripped as a module at ./chosen/stripped, and a sample at the offset. */
static long send_module(int link, long offset)
{
    const int fd = open("stripped", O_RDONLY);
    message = (struct message){MESSAGE_MODULE, .module = {FRAME_FIRST_MODULE}};
    message.module.info = (struct module_info){.kind = MODULE_ELF, .limit = 1 << 20};
    CHECK(fd >= 0 && getcwd(message.module.info.path, MODULE_PATH_MAX - 32), "open: %m");
    strcat(message.module.info.path, "/chosen/stripped");
    send_message(link, wire_size(MESSAGE_MODULE), &fd);
    send_sample(link, (struct sample){.thread = "sender", .values = {10000000}},
                frame_make(FRAME_FIRST_MODULE, offset));
    return leave(link);
}

static long as_same_user(long offset)
{
    return send_module(say_hello(key.secret[0]), offset);
}

static long change_user_and_join(long offset)
{
    CHECK(setuid(NOBODY) == 0, "setuid: %m");
    return as_same_user(offset);
}

static long join_and_change_user(long offset)
{
    const int link = say_hello(key.secret[0]);
    CHECK(setuid(NOBODY) == 0, "setuid: %m");
    return send_module(link, offset);
}

static long as_other_user(long offset)
{
    return in_child(change_user_and_join, offset);
}

static long as_former_root(long offset)
{
    return in_child(join_and_change_user, offset);
}

static int lingering_socket(void)
{
    static const char bytes[64 << 10];
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 3600}, sizeof(struct linger));
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, 1) == 0 &&
              getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) ==
                  0 &&
              connect(fd, (struct sockaddr *)&address, sizeof address) == 0,
          "connect: %m");
    while (send(fd, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        continue;
    return fd;
}

/* The leader must be stopped, so that its copies are the last. */
static long send_lingering(long with_secret)
{
    const int link = with_secret ? say_hello(key.secret[0]) : connect_as_stranger();
    message = (struct message){MESSAGE_UNMAPPED};
    for (size_t size = 0; size <= wire_size(MESSAGE_UNMAPPED); size += sizeof message.type) {
        const int fds[] = {lingering_socket(), lingering_socket()};
        CHECK(wire_send(link, &message, size, fds, 2) == 0, "cannot send");
        close(fds[0]);
        close(fds[1]);
    }
    return link;
}

/* Opens a file on a FUSE mount at ./dead, and answers nothing that the leader asks about it. */
static int open_dead_file(void)
{
    char options[96];
    const int device = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof options, "fd=%d,rootmode=100000,user_id=0,group_id=0,allow_other",
             device);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("dead", "dead", "fuse", 0, options) < 0)
        return -1;
    if (fork() != 0) {
        close(device);
        return open("dead", O_RDONLY);
    }
    for (struct fuse_in_header in = {0}; in.opcode != FUSE_OPEN;) {
        CHECK(read(device, &message, sizeof message) > 0, "read: %m");
        memcpy(&in, &message, sizeof in);
        struct {
            struct fuse_out_header header;
            struct fuse_init_out init;
        } out = {{sizeof out, 0, in.unique}, {FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION}};
        if (in.opcode != FUSE_INIT) {
            out.header.len = sizeof out.header + sizeof(struct fuse_open_out);
            out.init = (struct fuse_init_out){0};
        }
        CHECK(write(device, &out, out.header.len) > 0, "write: %m");
    }
    getchar();
    _exit(0);
}

/* Prints whether it could do it, and stays until its input ends. */
static int obstruct(const char *way)
{
    const bool by_file = strcmp(way, "dead_file") == 0;
    const int file = by_file ? open_dead_file() : 0;
    CHECK(setuid(NOBODY) == 0, "setuid: %m");
    if (!by_file)
        send_lingering(strcmp(way, "lingering_member") == 0);
    if (by_file && file >= 0) {
        const int link = say_hello(key.secret[0]);
        message = (struct message){MESSAGE_MODULE, .module = {FRAME_FIRST_MODULE}};
        message.module.info = (struct module_info){.kind = MODULE_ELF, .limit = 1 << 20};
        send_message(link, wire_size(MESSAGE_MODULE), &file);
    }
    printf("%d\n", file >= 0);
    fflush(stdout);
    getchar();
    return 0;
}

static long save_key(NO_ARGUMENT)
{
    FILE *const file = fopen("key", "w");
    const char *const listen = getenv("PPROFD_LISTEN");
    return file && fprintf(file, "%s\n%s", getenv(FAMILY_VARIABLE), listen ? listen : "") > 0 &&
           fclose(file) == 0;
}

static long stop(NO_ARGUMENT)
{
    return ((int (*)(void))dlsym(RTLD_DEFAULT, "pprofd_stop"))();
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"wrong_secret", wrong_secret},
        {"nonsense", nonsense},
        {"impossible_time", impossible_time},
        {"impostor", impostor},
        {"crowd", crowd},
        {"save_key", save_key},
        {"stop", stop},
        {"reconnecting", reconnecting},
        {"executing", executing},
        {"forking", forking},
        {"reaping", reaping},
        {"not_reaping", not_reaping},
        {"doubling", doubling},
        {"overflow", overflow},
        {"as_same_user", as_same_user},
        {"as_other_user", as_other_user},
        {"as_former_root", as_former_root},
    };
    if (argc > 3) {
        CHECK(family_key_parse(argv[2], argv[3][0] ? argv[3] : NULL, &key), "no family");
        return obstruct(argv[1]);
    }
    CHECK(family_key_parse(getenv(FAMILY_VARIABLE), getenv("PPROFD_LISTEN"), &key), "no family");
    if (argc > 1)
        return !execute(atol(argv[1]));
    return obey(commands, COUNT(commands));
}
