/* Joins its own family as a member that misbehaves, in the way that each command names. A command
 * returns 1 if the leader hung up on it. */
#include "collector/channel/family_key.h"
#include "collector/embedded/wire.h"
#include "tests/programs/commands.h"

#include <poll.h>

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

static void claim(int link, int64_t cpu_ns)
{
    static const char name[] = "invented\n\n0";
    const frame_t frame = frame_make(FRAME_TEXT, 0);
    const struct sample sample = {.pid = 1,
                                  .time_ns = (int64_t)(now() * 1e9),
                                  .values = {cpu_ns},
                                  .frames = &frame,
                                  .frame_count = 1,
                                  .text = name,
                                  .text_size = sizeof name};
    struct buffer bytes = {0};
    wire_append_sample(&bytes, &sample);
    message.type = MESSAGE_SAMPLES;
    memcpy(message.samples, bytes.data, bytes.size);
    wire_send(link, &message, sizeof message.type + bytes.size, NULL, 0);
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

int main(void)
{
    static const struct command commands[] = {
        {"wrong_secret", wrong_secret},
        {"nonsense", nonsense},
        {"impossible_time", impossible_time},
        {"impostor", impostor},
        {"crowd", crowd},
    };
    CHECK(family_key_parse(getenv(FAMILY_VARIABLE), getenv("PPROFD_LISTEN"), &key), "no family");
    return obey(commands, COUNT(commands));
}
