/* The ways in: the constructor, pprofd_start and pprofd_stop. */
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/libc.h"
#include "collector/base/program_file.h"
#include "collector/base/public.h"
#include "collector/base/say.h"
#include "collector/capture/preload/environment.h"
#include "collector/capture/preload/fork.h"
#include "collector/capture/preload/libc_binding.h"
#include "collector/capture/preload/loaded.h"
#include "collector/capture/preload/preload_list.h"
#include "collector/capture/preload/signals.h"
#include "collector/capture/preload/threads.h"
#include "collector/capture/profiling.h"
#include "collector/capture/supervised/agent.h"
#include "collector/capture/thread_life.h"
#include "collector/channel/family_key.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

THREAD_LOCAL struct host_thread this_thread;
struct library library;

static char module_directory[PATH_MAX];

static struct {
    struct settings settings;
    bool tell_children;
} last_start;

/* Defined where libpprofd-heap.so and libpprofd-locks.so are preloaded too. */
EXPORT __attribute__((weak)) void pprofd_private_heap_wrappers(void);
EXPORT __attribute__((weak)) void pprofd_private_lock_wrappers(void);

void library_prepare(void)
{
    static _Atomic bool prepared;
    if (prepared || atomic_exchange(&prepared, true))
        return;
    libc_bind();
    QUIETLY;
    say_remember_stderr();
    real_find_all();
    if (pprofd_private_heap_wrappers)
        pprofd_private_heap_wrappers();
    if (pprofd_private_lock_wrappers)
        pprofd_private_lock_wrappers();
}

/* Done as the library is loaded, since its path may be relative to where the process is then. */
static void find_modules(void)
{
    Dl_info self;
    if (!dladdr(&library, &self))
        return;
    const char *const slash = strrchr(self.dli_fname, '/');
    size_t length = 0;
    if (self.dli_fname[0] != '/' && getcwd(module_directory, sizeof module_directory - 1)) {
        length = strlen(module_directory);
        module_directory[length++] = '/';
    }
    (void)snprintf(module_directory + length, sizeof module_directory - length, "%.*spprofd",
                   slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname);
    preload_list_set_directory(module_directory, strlen(module_directory) - strlen("pprofd"));
}

#ifdef __GLIBC__
/* It binds to the C library first, since a host may have a `listen` or a `poll` of its own, and a
 * sanitizer a pthread_join that knows nothing of our threads. Sanitizers forbid that to dlopen. */
static int load_embedded_agent(struct reason *why)
{
    char path[PATH_MAX + 16];
    (void)snprintf(path, sizeof path, "%s/agent.so", module_directory);
    void *const module = dlmopen(LM_ID_BASE, path, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    const struct agent_module *const agent = module ? dlsym(module, AGENT_MODULE_SYMBOL) : NULL;
    if (!agent)
        return explain(why, -ENOENT, "cannot load the agent: %s", dlerror());
    if (strcmp(agent->version, PACKAGE_VERSION) != 0)
        return explain(why, -ENOEXEC, "%s is from another release, %s", path, agent->version);
    library.agent = agent;
    return 0;
}
#else
static int load_embedded_agent(struct reason *why)
{
    return explain(why, -ENOTSUP, "a program that uses musl needs `pprofd run --supervise`");
}
#endif

static int load_agent(struct reason *why)
{
    if (!library.agent && supervised_is_wanted())
        library.agent = &supervised_agent;
    return library.agent ? 0 : load_embedded_agent(why);
}

static int check_sanitizer(struct reason *why)
{
    const enum sanitizer sanitizer = sanitizers_find();
    if (sanitizer == SANITIZER_MEMORY)
        return explain(why, -ENOTSUP,
                       "MemorySanitizer would report the profiler's own code; use `pprofd attach`");
    if (sanitizer == SANITIZER_THREAD && !supervised_is_wanted())
        return explain(
            why, -ENOTSUP,
            "ThreadSanitizer cannot run with the profiler's threads; use `pprofd run --supervise`");
    return 0;
}

/* Go without cgo takes every signal by bare system calls, and passes ours on to the program. Its
 * linker makes no array of destructors, so most programs are cleared without reading their file. */
static bool takes_signals_unseen(void)
{
    const struct loaded main_program = loaded_from(_r_debug.r_map);
    if (loaded_value(&main_program, DT_FINI_ARRAY) != 0)
        return false;
    CLEANUP(program_file_close) const int fd = program_file_open(AT_FDCWD, "/proc/self/exe");
    struct program_file program;
    return fd >= 0 && program_file_read(fd, &program) == 0 && program.is_go &&
           !program_file_has_symbol(fd, &program, "sigaction");
}

static int start_locked(const struct settings *settings, bool tell_children, struct reason *why)
{
    if (library.running)
        return explain(why, -EALREADY, "it is running already");
    if (is_confined())
        return explain(why, -EPERM, "this thread is under a seccomp filter");
    int error = check_sanitizer(why);
    if (error == 0)
        error = load_agent(why);
    if (error < 0)
        return error;
    const bool held_signal = signal_held;
    const struct agent_host host = {.capture = &capture_calls,
                                    .registry = &library.registry,
                                    .module_directory = module_directory,
                                    .library_directory = preload_list_directory(),
                                    .create_thread = threads_create_own,
                                    .set_variable = tell_children ? environment_set : NULL,
                                    .say = say,
                                    .thread_count = &library.thread_count,
                                    .signal_is_displaced = signals_displaced,
                                    .signal = signals_take(settings->signal, why)};
    if (host.signal < 0)
        return host.signal;
    if (takes_signals_unseen())
        signals_give_back();
    library.pid = getpid();
    error = profiling_prepare(&library.registry, library.agent, host.signal, signals_displaced(),
                              overflow_guard);
    if (error < 0)
        explain_errno(why, error, "cannot start");
    else
        error = library.agent->start(settings, &host, &this_thread.slot, why);
    threads_count_self();
    if (error < 0 && !held_signal)
        signals_give_back();
    library.running = error == 0;
    if (error < 0)
        return error;
    last_start.settings = *settings;
    last_start.tell_children = tell_children;
    waits_started();
    heap_started(settings);
    runtimes_started();
    return 0;
}

static int apply_options(struct settings *settings, const struct pprofd_options *given,
                         struct reason *why)
{
    struct pprofd_options options = {0};
    if (given->size < offsetof(struct pprofd_options, reserved))
        return explain(why, -EINVAL, "the options' size is not set");
    for (size_t i = offsetof(struct pprofd_options, reserved); i < given->size; i++)
        if (((const char *)given)[i] != 0)
            return explain(why, -EINVAL, "an option is set that this release does not know");
    memcpy(&options, given, MINIMUM(given->size, sizeof options));

    char hz[16];
    (void)snprintf(hz, sizeof hz, "%d", options.hz);
    const char *const values[][2] = {{"listen", options.listen},
                                     {"name", options.name},
                                     {"token-file", options.token_file},
                                     {"history", options.history},
                                     {"hz", options.hz ? hz : NULL}};
    int error = 0;
    for (size_t i = 0; i < COUNT_OF(values) && error == 0; i++)
        if (values[i][1])
            error = settings_set(settings, values[i][0], values[i][1], why);
    return error;
}

static int start_with(const struct settings *settings, bool tell_children, struct reason *why)
{
    if (!lock_take_within(&library.lock, LONG_LOCK_WAIT_NS))
        return explain(why, -EBUSY, "another thread is starting or stopping it");
    const int error = start_locked(settings, tell_children, why);
    lock_release(&library.lock);
    return error;
}

static int report_start(int error, const struct reason *why)
{
    if (is_confined() || !why->text[0])
        return error;
    if (error < 0 && error != -EALREADY) {
        struct reason line;
        explain(&line, 0, "not profiling: %s", why->text);
        say(STDERR_FILENO, line.text);
    } else if (error == 0) {
        say(STDERR_FILENO, why->text);
    }
    return error;
}

static int start(const struct pprofd_options *options, bool tell_children)
{
    QUIETLY;
    library_prepare();
    struct settings settings;
    struct reason why = {""};
    settings_default(&settings);
    int error = settings_from_environment(&settings, &why);
    if (error == 0 && options)
        error = apply_options(&settings, options, &why);
    if (error == 0)
        error = settings_check(&settings, &why);
    if (error == 0)
        error = start_with(&settings, tell_children, &why);
    return report_start(error, &why);
}

int library_restart(void)
{
    const struct settings settings = last_start.settings;
    struct reason why = {""};
    return report_start(start_with(&settings, last_start.tell_children, &why), &why);
}

int pprofd_start(const struct pprofd_options *options)
{
    return start(options, false);
}

bool library_enter(struct shield *shield, int64_t timeout_ns)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    if (!profiled_freely())
        return false;
    sigset_t held;
    sigfillset(&held);
    masks_leave_alone(&held);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&held, faults[i]);
    REAL(pthread_sigmask)(SIG_BLOCK, &held, &shield->mask);
    /* Only these are unblocked again, so that other changes made meanwhile stay. */
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&shield->mask, number) == 1)
            sigdelset(&held, number);
    shield->mask = held;
    if (!lock_take_within(&library.lock, timeout_ns)) {
        REAL(pthread_sigmask)(SIG_UNBLOCK, &shield->mask, NULL);
        return false;
    }
    if (library.running)
        return true;
    library_leave(shield);
    return false;
}

void library_leave(const struct shield *shield)
{
    lock_release(&library.lock);
    REAL(pthread_sigmask)(SIG_UNBLOCK, &shield->mask, NULL);
}

void library_stopped(const char *reason)
{
    library.running = false;
    signals_give_back();
    if (reason)
        say(STDERR_FILENO, reason);
}

bool library_stop(enum departure departure)
{
    library.running = false;
    thread_settle(this_thread.slot, false);
    const bool ended = library.agent->depart(departure);
    /* A gatherer that has not ended may yet be sent the signal. */
    if (ended)
        library_stopped(NULL);
    return ended;
}

int pprofd_stop(void)
{
    QUIETLY;
    struct shield shield;
    if (!library_enter(&shield, LONG_LOCK_WAIT_NS))
        return profiled() ? -EBUSY : 0;
    const bool ended = library_stop(DEPART_STOP);
    library_leave(&shield);
    return ended ? 0 : -EBUSY;
}

static pid_t find_founder(const char *listen)
{
    const char *const text = secure_getenv(FAMILY_VARIABLE);
    struct family_key key;
    return text && family_key_parse(text, listen, &key) ? (pid_t)key.founder_pid : 0;
}

/* Nobody asked for this process in particular, so it runs unprofiled and in silence, with only the
 * wrappers that look after its own children. A sanitizer's locks are not safe across fork, where
 * the embedded profiler starts a thread. */
static bool is_sanitized_child(const char *listen)
{
    const enum sanitizer sanitizer = sanitizers_find();
    if (sanitizer == SANITIZER_NONE)
        return false;
    const pid_t founder = find_founder(listen);
    return founder != 0 && founder != getpid();
}

__attribute__((constructor)) static void on_load(int argument_count, char **arguments)
{
    QUIETLY;
    library_prepare();
    /* musl gives a constructor no arguments. */
    environment_remember(IS_GLIBC ? arguments + argument_count + 1 : environ);
    find_modules();
    fork_watch();
    threads_count_self();
    if (supervised_is_wanted()) {
        if (sanitizers_find() != SANITIZER_MEMORY)
            start(NULL, false);
        return;
    }
    const char *const listen = secure_getenv("PPROFD_LISTEN");
    if (!listen || !listen[strspn(listen, " \t\r\n")] || is_sanitized_child(listen))
        return;
    /* A failure is reported once, and not again by every descendant. */
    if (start(NULL, true) < 0)
        environment_set("PPROFD_LISTEN", "");
    else
        library.founder_pid = find_founder(listen);
}
