/* week RECORDED SIMULATED: makes a week's store out of a short recording, and times reading it.
 *
 * Each simulated second is a recorded one with its stacks drawn afresh from the whole recording.
 * One stack in fifty gets a leaf address that the recording lacks, and waits get new lengths, so
 * that nothing repeats as it would not in life. It prints a line of figures for each day, and then
 * one for the ranges. */
#include "collector/base/clock.h"
#include "collector/base/proc.h"
#include "daemon/disk/parts.h"
#include "proto/render.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    START = 1700000000,
    DAY = 86400,
    DAYS = 7,
    PIECE_SECONDS = 60,
    RANGES = 60,
    NOVEL_ONE_IN = 50
};

static struct chunk recorded;
static struct buffer by_series[SERIES_COUNT]; /* the site of each entry of one second */
static int64_t first_second, second_count;

static void check(bool condition, const char *what)
{
    if (!condition) {
        (void)fprintf(stderr, "week: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static void complain(void *unused, const char *text)
{
    check(unused != NULL, text);
}

static int64_t draw(int64_t limit)
{
    static uint64_t counter;
    return (int64_t)(hash_word(++counter) >> 1) % limit;
}

static int compare_seconds(const void *left, const void *right)
{
    return compare_words(&((const struct chunk_entry *)left)->first_second,
                         &((const struct chunk_entry *)right)->first_second);
}

/* Cuts every entry into single seconds. Those of second i then begin at `starts[i]`. */
static void load(const char *directory, struct buffer *entries, struct buffer *starts)
{
    struct disk *disk;
    struct reason why;
    check(disk_open(directory, &disk, &why) == 0, why.text);
    database_begin(disk, false);
    check(parts_load(disk, database_run(disk, "SELECT id FROM chunks ORDER BY bytes DESC"),
                     &recorded),
          "no recording");
    database_end(disk, NULL);
    disk_close(disk);
    first_second = chunk_state(&recorded)->since_ms / 1000 + 5;
    second_count = chunk_state(&recorded)->until_ms / 1000 - 5 - first_second;
    struct chunk_entry part;
    FOR_EACH_CHUNK_ENTRY (entry, &recorded)
        for (int64_t second = first_second; second < first_second + second_count; second++)
            if (chunk_entry_cut(entry, second, second + 1, &part)) {
                buffer_append(entries, &part, sizeof part);
                buffer_append(&by_series[chunk_site_of(&recorded, entry)->series], &part.site,
                              sizeof part.site);
            }
    const size_t count = BUFFER_COUNT(entries, struct chunk_entry);
    check(count > 0, "the recording is empty");
    qsort(entries->data, count, sizeof part, compare_seconds);
    for (size_t i = 0; i <= count; i++)
        while ((int64_t)BUFFER_COUNT(starts, size_t) <=
               (i < count ? ((struct chunk_entry *)entries->data)[i].first_second - first_second
                          : second_count))
            buffer_append(starts, &i, sizeof i);
}

static uint64_t with_new_leaf(struct chunk *news, uint64_t number)
{
    struct chunk_site site = *(const struct chunk_site *)chunk_row(news, CHUNK_SITES, number);
    struct chunk_node leaf = *(const struct chunk_node *)chunk_row(news, CHUNK_NODES, site.node);
    struct chunk_location location =
        *(const struct chunk_location *)chunk_row(news, CHUNK_LOCATIONS, leaf.location);
    location.address += (uint64_t)draw(32);
    leaf.location = chunk_intern(news, CHUNK_LOCATIONS, &location);
    site.node = chunk_intern(news, CHUNK_NODES, &leaf);
    return chunk_intern(news, CHUNK_SITES, &site);
}

static void make_news(int64_t since, const struct chunk_entry *entries, const size_t *starts,
                      struct chunk *news)
{
    CLEANUP(chunk_copier_free) struct chunk_copier copier = {news, .from = &recorded};
    check(starts != NULL, "the recording is too short");
    for (int64_t second = since; second < since + PIECE_SECONDS; second++) {
        const size_t *const start = starts + draw(second_count);
        for (size_t i = start[0]; i < start[1]; i++) {
            struct chunk_entry entry = entries[i];
            const uint64_t series = chunk_site_of(&recorded, &entry)->series;
            const struct buffer *const sites = &by_series[series];
            entry.site = chunk_copy(
                &copier, CHUNK_SITES,
                ((const uint64_t *)sites->data)[draw((int64_t)BUFFER_COUNT(sites, uint64_t))]);
            if (series <= SERIES_WALL && draw(NOVEL_ONE_IN) == 0)
                entry.site = with_new_leaf(news, entry.site);
            if (series == SERIES_WALL && entry.values[0] % SECOND_NS != 0)
                entry.values[0] +=
                    (int64_t)(hash_word((uint64_t)(entry.values[0] + second)) % 100000);
            entry.first_second = second;
            chunk_append(news, CHUNK_ENTRIES, &entry);
        }
    }
    struct chunk_state state = chunk_copy_state(&copier);
    state.since_ms = since * 1000;
    state.until_ms = (since + PIECE_SECONDS) * 1000;
    state.restates_live = false;
    chunk_append(news, CHUNK_STATES, &state);
}

static long resident_kib(void)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    check(proc_read(AT_FDCWD, &text, "/proc/self/status") == 0, "no /proc");
    return strtol(proc_field(text.data, "RssAnon"), NULL, 10);
}

/* From the query to gzipped pprof. */
static int64_t time_range(struct disk *disk, const struct stored_service *service,
                          enum profile_kind kind, int64_t from, int64_t to)
{
    const int64_t start_ns = monotonic_ns();
    const struct profile_query query = {kind, .from_unix_ns = from * SECOND_NS,
                                        .to_unix_ns = to * SECOND_NS};
    CLEANUP(chunk_free) struct chunk chunk = {0};
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    struct rendering rendering = {0};
    struct reason why;
    check(disk_read_profile(disk, service, &query, &chunk, &why) == 0, why.text);
    check(stored_snapshot(&chunk, kind, &snapshot) == 0 &&
              render_profile(&(struct render_job){.options.type = profile_type_of_kind(kind),
                                                  .snapshot = &snapshot},
                             &rendering) == 0,
          "no profile");
    output_free(&rendering.output);
    return monotonic_ns() - start_ns;
}

static void time_ranges(struct disk *disk)
{
    struct stored_service service;
    struct reason why;
    check(disk_find_service(disk, 0, "redis", &service, &why) == 0, why.text);
    const int64_t end = START + DAYS * DAY;
    int64_t longest_ns = time_range(disk, &service, PROFILE_CPU, START + 1, end - 1);
    for (int i = 0; i < RANGES; i++) {
        const int64_t from = START + draw(DAYS * DAY / 2);
        const int64_t ns = time_range(disk, &service, i % 2 ? PROFILE_CPU : PROFILE_WALL, from,
                                      from + 1 + draw(end - from));
        longest_ns = MAXIMUM(longest_ns, ns);
    }
    const int64_t minute_ns =
        time_range(disk, &service, PROFILE_CPU, START + DAY, START + DAY + 60);
    CLEANUP(timeline_free) struct timeline timeline = {0};
    const int64_t start_ns = monotonic_ns();
    check(disk_read_timeline(disk, &service, &(struct timeline_query){.from_unix_ns = 1}, &timeline,
                             &why) == 0,
          why.text);
    printf("%f %f %f\n", (double)longest_ns / SECOND_NS, (double)minute_ns / SECOND_NS,
           (double)(monotonic_ns() - start_ns) / SECOND_NS);
}

int main(int count, char **arguments)
{
    check(count == 3, "usage: week RECORDED SIMULATED");
    struct buffer entries = {0}, starts = {0};
    load(arguments[1], &entries, &starts);
    struct disk *const disk = disk_new(&(struct disk_config){
        arguments[2], 1 << 30, (DAYS + 1) * DAY * SECOND_NS, .say = complain});
    struct disk_writer *const writer = disk_writer_new(disk, 0, "redis", 0);
    for (int64_t day = 0; day < DAYS; day++) {
        int64_t writing_ns = 0;
        for (int64_t second = day * DAY; second < (day + 1) * DAY; second += PIECE_SECONDS) {
            CLEANUP(chunk_free) struct chunk news = {0};
            make_news(START + second, entries.data, starts.data, &news);
            writing_ns -= clock_ns(CLOCK_PROCESS_CPUTIME_ID);
            check(disk_writer_add(writer, &news) == 0, "cannot write");
            writing_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        }
        struct stat file;
        check(stat(disk->path, &file) == 0, "no database");
        printf("%lld %ld %f\n", (long long)file.st_size, resident_kib(),
               (double)writing_ns / SECOND_NS);
    }
    time_ranges(disk);
    disk_writer_close(writer, RUN_ENDED, 0);
    disk_close(disk);
    return 0;
}
