/* Joins its own family as a member that misbehaves, in the way that each command names. A command
 * returns 1 if the leader hung up on it. */
#include "collector/channel/family_key.h"
#include "collector/embedded/wire.h"
#include "tests/programs/commands.h"

#include <fcntl.h>
#include <poll.h>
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

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"wrong_secret", wrong_secret},
        {"nonsense", nonsense},
        {"impossible_time", impossible_time},
        {"impostor", impostor},
        {"crowd", crowd},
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
    CHECK(family_key_parse(getenv(FAMILY_VARIABLE), getenv("PPROFD_LISTEN"), &key), "no family");
    if (argc > 1)
        return !execute(atol(argv[1]));
    return obey(commands, COUNT(commands));
}
