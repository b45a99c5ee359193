#include "tests/unit/support/joined.h"

#include "collector/gather/workspace.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

static struct joined *current;

static void check_frames(const struct joined *joined, const struct sample *sample)
{
    assert(sample->frame_count >= 1 && sample->frame_count <= SAMPLE_FRAMES_MAX);
    assert(sample->text_size <= SAMPLE_TEXT_MAX);
    assert(sample->text_size == 0 || sample->text[sample->text_size - 1] == '\0');
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        const uint32_t module = frame_module(sample->frames[i]);
        const uint64_t offset = frame_offset(sample->frames[i]);
        if (module == FRAME_MARKER)
            assert(offset > MARKER_NONE && offset < MARKER_COUNT);
        else if (module == FRAME_TEXT)
            assert(offset < sample->text_size);
        else
            assert(modules_get(&joined->modules, module));
    }
}

/* No key comes twice, nor is one of those that a profile adds. */
static void check_labels(const struct sample *sample)
{
    const bool has_state = sample->kind == PROFILE_WALL || sample->kind == PROFILE_THREADS;
    char text[LABELS_TEXT_MAX + 1] = "\n";
    assert(strlen(sample->labels) < LABELS_TEXT_MAX);
    memcpy(text + 1, sample->labels, strlen(sample->labels));
    assert(!strstr(text, "\npid=") && !strstr(text, "\nthread=") && !strstr(text, "\nbytes="));
    assert(has_state == (strstr(text, "\nstate=") != NULL));
    for (const char *line = text, *end; line[1]; line = end) {
        end = strchr(line + 1, '\n');
        const char *const sign = strchr(line, '=');
        assert(end && sign && sign > line + 1 && sign < end);
        assert(!memmem(end, strlen(end), line, (size_t)(sign + 1 - line)));
    }
}

static void take_sample(void *context, const struct sample *sample)
{
    struct joined *const joined = context;
    assert(sample->kind < PROFILE_KIND_COUNT && sample->pid == joined->pid);
    assert(sample->time_ns > 0 && sample->time_ns <= monotonic_ns());
    assert(sample->key >> FRAME_OFFSET_BITS == 0);
    assert(memchr(sample->thread, '\0', sizeof sample->thread));
    check_frames(joined, sample);
    if (sample->labels)
        check_labels(sample);
    /* A thread dump's last value is an address. */
    for (size_t i = 0; i < SAMPLE_VALUES - (sample->kind == PROFILE_THREADS); i++) {
        int64_t *const total = &joined->totals[sample->kind][i];
        assert(sample->values[i] >= 0 && sample->values[i] < VALUE_MAX);
        *total = MINIMUM(*total + sample->values[i], VALUE_MAX);
    }
    if (sample->kind == PROFILE_CPU) {
        assert(sample->stream <= CPU_STREAM_FAST);
        joined->cpu_ns[sample->stream] += sample->values[0];
    }
    joined->labelled += sample->labels && sample->kind == PROFILE_CPU;
    joined->with_text += sample->text_size > 0;
    if (joined->observe)
        joined->observe(sample);
}

static void take_note(void *context, pid_t pid, enum profile_kind kind, const char *text)
{
    assert(pid == 0 || pid == ((const struct joined *)context)->pid);
    assert(kind < PROFILE_KIND_COUNT && text[0]);
}

static void begin_peak(void *context)
{
    (void)context;
}

static bool needs_sweep(void *context)
{
    (void)context;
    const bool wanted = current->sweep_wanted;
    current->sweep_wanted = false;
    return wanted;
}

struct joined *joined_open(pid_t pid, struct shared_channel *shared)
{
    struct joined *const joined = current = pages_allocate(sizeof *joined);
    assert(joined);
    joined->pid = pid;
    joined->settings.hz = JOINED_HZ;
    joined->gatherer =
        (struct gatherer){.settings = &joined->settings,
                          .sink = {joined, take_sample, take_note, .begin_peak = begin_peak},
                          .sites = sites_open(&joined->sites, &joined->modules),
                          .modules = &joined->modules,
                          .reader = table_reader_get(),
                          .proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC),
                          .demand.hz[PROFILE_CPU] = JOINED_HZ};
    joined->gatherer.sites.needs_sweep = needs_sweep;
    joined->remotes.gatherer = &joined->gatherer;
    const bool opened =
        gatherer_open(&joined->gatherer) == 0 && remotes_open(&joined->remotes) == 0;
    assert(opened);
    joined->remote = remotes_add(&joined->remotes, pid, shared, false);
    assert(joined->remote);
    return joined;
}

/* Neither sort of request may have had more than the kernel's count and the margin. */
static void check_cpu_time(const struct joined *joined, int64_t kernel_ns)
{
    const int64_t believed_ns = kernel_ns + 16 * SECOND_NS / JOINED_HZ;
    assert(joined->cpu_ns[CPU_STREAM_ALL] + joined->cpu_ns[CPU_STREAM_SLOW] <= believed_ns);
    assert(joined->cpu_ns[CPU_STREAM_ALL] + joined->cpu_ns[CPU_STREAM_FAST] <= believed_ns);
}

void joined_close(struct joined *joined)
{
    clockid_t clock;
    const int error = clock_getcpuclockid(joined->pid, &clock);
    assert(error == 0);
    remotes_close(&joined->remotes);
    check_cpu_time(joined, clock_ns(clock));
    gatherer_rest(&joined->gatherer);
    pages_free(joined->gatherer.workspace, sizeof(struct workspace));
    close(joined->gatherer.proc);
    sites_free(&joined->sites);
    modules_free(&joined->modules);
    pages_free(joined, sizeof *joined);
}

void joined_visit(struct joined *joined, bool routine)
{
    struct target *const target = &joined->remote->target;
    joined->gatherer.turn_began_ns = monotonic_ns();
    joined_answer(joined->remote);
    target->due_ns = 0;
    target->routine_ns = routine ? 0 : target->routine_ns;
    gatherer_tick(&joined->gatherer);
}

void joined_flush(struct joined *joined, uint32_t kinds)
{
    gatherer_flush(&joined->gatherer,
                   &(struct flush){++joined->round, kinds, .time_ns = monotonic_ns()});
}

pid_t joined_start_sleeper(void)
{
    const pid_t parent = getpid(), child = fork();
    assert(child >= 0);
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent)
        pause();
    _exit(0);
}
