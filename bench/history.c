/* Replays stacks into the store on a simulated clock, 100 a second, for ten lengths of a 15-minute
 * history. Each pass over them is by another process, so that what expires must be reclaimed. A
 * line of input is one sample's addresses, leaf first. After each length it prints the store's
 * bytes. */
#include "collector/base/clock.h"
#include "collector/store/store.h"

#include <stdio.h>

enum { HZ = 100, HISTORY_SECONDS = 15 * 60, LENGTHS = 10 };

static uint32_t read_stack(frame_t frames[SAMPLE_FRAMES_MAX])
{
    static char line[SAMPLE_FRAMES_MAX * 20];
    uint32_t count = 0;
    if (!fgets(line, sizeof line, stdin))
        return 0;
    for (char *next = line; *next != '\n' && count < SAMPLE_FRAMES_MAX;)
        frames[count++] = frame_make(FRAME_FIRST_MODULE, strtoull(next, &next, 16));
    return count;
}

int main(void)
{
    static struct modules modules;
    static struct store store = {.modules = &modules};
    frame_t frames[SAMPLE_FRAMES_MAX];
    struct sample sample = {.pid = 1, .thread = "main", .frames = frames};
    history_open(&store.history, HISTORY_SECONDS * SECOND_NS, 0, 0);
    for (int64_t i = 1; i <= (int64_t)LENGTHS * HISTORY_SECONDS * HZ; i++) {
        while ((sample.frame_count = read_stack(frames)) == 0) {
            rewind(stdin);
            sample.pid++;
        }
        const int64_t now_ns = i * (SECOND_NS / HZ);
        history_add(&store.history, (struct history_entry){store_intern(&store, &sample),
                                                           history_second(&store.history, now_ns),
                                                           .values = {SECOND_NS / HZ}});
        if (i % HZ == 0)
            store_maintain(&store, now_ns);
        if (i % (HISTORY_SECONDS * HZ) == 0) {
            struct counters counters;
            store_read_counters(&store, now_ns, &counters);
            printf("%llu\n", (unsigned long long)counters.values[GAUGE_STORE_BYTES]);
        }
    }
    return 0;
}
