/* Does in the emulated machine what the tests ask from outside it. agent.py is the client.
 *
 * A request is a 32-bit length and then words, each ending in a null byte. An answer is a 64-bit
 * result, which is minus errno on failure, then a 32-bit length and that many bytes. Both machines
 * are little-endian. After `start` or `connect`, the connection carries no more requests. */
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PORT = 2000, WORDS_MAX = 1024, REQUEST_BYTES_MAX = 1 << 17, CHUNK_BYTES = 1 << 14 };

struct call {
    int connection;
    char **words; /* after the request's name, up to a null pointer */
    FILE *answer;
    int peer; /* to relay to afterwards, or -1 */
};

static int64_t number(const char *word)
{
    return strtoll(word, NULL, 10);
}

static int64_t or_errno(int64_t result)
{
    return result < 0 ? -errno : result;
}

static void send_at_once(int connection)
{
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static bool send_all(int connection, const void *bytes, size_t size, int flags)
{
    return send(connection, bytes, size, flags | MSG_NOSIGNAL) == (ssize_t)size;
}

static bool redirect(int number, const char *path)
{
    return dup2(open(path, O_WRONLY | O_APPEND | O_CLOEXEC), number) == number;
}

/* Returns only if it fails. */
static void execute(int input, char **words)
{
    const uid_t user = (uid_t)number(words[0]);
    const struct rlimit mark = {(rlim_t)number(words[1]), RLIM_INFINITY};
    if (setsid() < 0 || setrlimit(RLIMIT_LOCKS, &mark) || chdir(words[2]) ||
        dup2(input, STDIN_FILENO) < 0 || !redirect(STDOUT_FILENO, words[3]) ||
        !redirect(STDERR_FILENO, words[4]) || setgroups(0, NULL) || setgid(user) || setuid(user))
        return;
    char **command = environ = &words[5];
    while (**command)
        command++;
    *command++ = NULL;
    execvp(command[0], command);
}

/* USER MARK DIRECTORY STDOUT STDERR VARIABLE... "" COMMAND...; the connection is its input. */
static int64_t start(struct call *call)
{
    int failure[2], error = 0;
    if (pipe2(failure, O_CLOEXEC))
        return -errno;
    const int64_t pid = or_errno(fork());
    if (pid == 0) {
        execute(call->connection, call->words);
        _exit(write(failure[1], &errno, sizeof errno) < 0);
    }
    close(failure[1]);
    const bool failed = read(failure[0], &error, sizeof error) > 0;
    close(failure[0]);
    return failed ? -error : pid;
}

/* PID. The answer is its status, or empty while it runs. */
static int64_t reap(struct call *call)
{
    int status;
    const int64_t result = or_errno(waitpid((pid_t)number(call->words[0]), &status, WNOHANG));
    if (result > 0)
        fprintf(call->answer, "%d", status);
    return result;
}

/* PID SIGNAL */
static int64_t send_signal(struct call *call)
{
    return or_errno(kill((pid_t)number(call->words[0]), (int)number(call->words[1])));
}

/* CLOCK. The result is in nanoseconds. */
static int64_t get_time(struct call *call)
{
    struct timespec time;
    if (clock_gettime((clockid_t)number(call->words[0]), &time))
        return -errno;
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* SECONDS NANOSECONDS */
static int64_t set_time(struct call *call)
{
    const struct timespec time = {(time_t)number(call->words[0]), (long)number(call->words[1])};
    return or_errno(clock_settime(CLOCK_REALTIME, &time));
}

/* PATH */
static int64_t read_file(struct call *call)
{
    const int file = open(call->words[0], O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -errno;
    char chunk[CHUNK_BYTES];
    int64_t size;
    while ((size = or_errno(read(file, chunk, sizeof chunk))) > 0)
        fwrite(chunk, 1, (size_t)size, call->answer);
    close(file);
    return size;
}

/* PATH TEXT */
static int64_t overwrite(struct call *call)
{
    const int file = open(call->words[0], O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return -errno;
    const int64_t result = or_errno(write(file, call->words[1], strlen(call->words[1])));
    close(file);
    return result;
}

/* PATH. The answer has a slash after each name. */
static int64_t list(struct call *call)
{
    DIR *const directory = opendir(call->words[0]);
    if (!directory)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(directory));)
        fprintf(call->answer, "%s/", entry->d_name);
    return or_errno(closedir(directory));
}

/* A loopback PORT, or the PATH of a Unix socket. */
static int64_t connect_to(struct call *call)
{
    const struct sockaddr_in port = {.sin_family = AF_INET,
                                     .sin_port = htons((uint16_t)number(call->words[0])),
                                     .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    snprintf(path.sun_path, sizeof path.sun_path, "%s", call->words[0]);
    call->peer = socket(port.sin_port ? AF_INET : AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    send_at_once(call->peer);
    return or_errno(port.sin_port ? connect(call->peer, (const void *)&port, sizeof port)
                                  : connect(call->peer, (const void *)&path, sizeof path));
}

/* Copies both ways until the server has finished. */
static void relay(int client, int server)
{
    struct pollfd ends[] = {{.fd = client, .events = POLLIN}, {.fd = server, .events = POLLIN}};
    char chunk[CHUNK_BYTES];
    while (poll(ends, 2, -1) > 0) {
        const bool from_server = ends[1].revents;
        const ssize_t size = read(from_server ? server : client, chunk, sizeof chunk);
        if (size > 0 && send_all(from_server ? client : server, chunk, (size_t)size, 0))
            continue;
        if (from_server)
            return;
        shutdown(server, SHUT_WR);
        ends[0].fd = -1;
    }
}

static const struct request {
    const char *name;
    int64_t (*run)(struct call *);
    bool is_last;
} requests[] = {
    {"start", start, true},       {"connect", connect_to, true},   {"reap", reap, false},
    {"kill", send_signal, false}, {"get_time", get_time, false},   {"set_time", set_time, false},
    {"read", read_file, false},   {"overwrite", overwrite, false}, {"list", list, false},
};

/* Returns null at the end of the connection, and for what is not a request. */
static const struct request *receive(int connection, char *text, char **words)
{
    uint32_t size, count = 0;
    if (recv(connection, &size, sizeof size, MSG_WAITALL) != sizeof size || size == 0 ||
        size > REQUEST_BYTES_MAX || recv(connection, text, size, MSG_WAITALL) != (ssize_t)size ||
        text[size - 1])
        return NULL;
    for (char *word = text; word < text + size; word += strlen(word) + 1) {
        if (count == WORDS_MAX)
            return NULL;
        words[count++] = word;
    }
    words[count] = NULL;
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++)
        if (strcmp(requests[i].name, text) == 0)
            return &requests[i];
    return NULL;
}

static void *serve(void *argument)
{
    char text[REQUEST_BYTES_MAX], *words[WORDS_MAX + 1];
    struct call call = {.connection = (int)(intptr_t)argument, .words = &words[1], .peer = -1};
    send_at_once(call.connection);
    for (const struct request *request; (request = receive(call.connection, text, words));) {
        char *answer = NULL;
        size_t size = 0;
        call.answer = open_memstream(&answer, &size);
        struct __attribute__((packed)) {
            int64_t result;
            uint32_t size;
        } header = {.result = request->run(&call)};
        fclose(call.answer);
        header.size = (uint32_t)size;
        const bool sent = send_all(call.connection, &header, sizeof header, size ? MSG_MORE : 0) &&
                          send_all(call.connection, answer, size, 0);
        free(answer);
        if (call.peer >= 0 && header.result == 0)
            relay(call.connection, call.peer);
        if (!sent || request->is_last)
            break;
    }
    if (call.peer >= 0)
        close(call.peer);
    close(call.connection);
    return NULL;
}

int main(void)
{
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (const void *)&address, sizeof address) || listen(listener, SOMAXCONN)) {
        perror("agent");
        return 1;
    }
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    for (;;) {
        pthread_t thread;
        const intptr_t connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection >= 0 && pthread_create(&thread, NULL, serve, (void *)connection) == 0)
            pthread_detach(thread);
    }
}
