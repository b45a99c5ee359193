/* How an interpreter's frames are placed by their entries, and named in notes. */
#include "collector/runtime/entries.h"
#include "collector/runtime/noted_names.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { FRAMES_MAX = 10, FRAME_BYTES = 0x100, STACK = 0x7000 };

static struct note_slot notes[FRAME_NOTES];

static uint64_t pointer_of(size_t place)
{
    return STACK + place * FRAME_BYTES;
}

/* Each string is leaf first. `native` has L for a loop. `script` has E for an entry, or the place
 * of a native frame that its loop is leafward of. The answer has each entry's place, R for the
 * root, and x for a frame that is left out. */
static const char *place(const char *native, const char *script, bool is_whole)
{
    static char answer[FRAMES_MAX + 1];
    uint64_t pointers[FRAMES_MAX];
    bool is_loop[FRAMES_MAX];
    struct pprofd_frame frames[FRAMES_MAX] = {0};
    const size_t count = strlen(script);
    for (size_t i = 0; native[i]; i++) {
        pointers[i] = pointer_of(i);
        is_loop[i] = native[i] == 'L';
    }
    for (size_t i = 0; i < count; i++)
        if (script[i] != '-')
            frames[i].stack_address =
                entry_mark(script[i] == 'E' ? 0 : pointer_of((size_t)script[i] - '0') + 8);
    const struct native_stack stack = {(uint32_t)strlen(native), pointers, is_loop};
    const size_t left_out = entries_place(frames, count, &stack, is_whole);
    for (size_t i = 0; i < count; i++) {
        const void *const address = frames[i].stack_address;
        answer[i] =
            (char)(i < left_out                ? 'x'
                   : !address                  ? '-'
                   : address == PLACED_AT_ROOT ? 'R'
                                               : '0' + ((uintptr_t)address - STACK) / FRAME_BYTES);
    }
    answer[count] = '\0';
    return answer;
}

static void entries_are_paired_with_loops(void **state)
{
    (void)state;
    assert_string_equal(place("-L--L--", "-E-E", true), "-1-4");
    /* The inner loop's frames have gone; an entry waits for its loop. */
    assert_string_equal(place("-L--L--", "-E", true), "-4");
    assert_string_equal(place("----L--", "E-E", true), "x-4");
    /* A loop with no frames lies between the two. */
    assert_string_equal(place("L-L-L-", "1E", true), "04");
    /* Where the loop is not the known one, nothing is left out. */
    assert_string_equal(place("----", "EE", true), "00");
}

static void cut_stacks_are_paired_from_the_leaf(void **state)
{
    (void)state;
    assert_string_equal(place("-L-L", "EE-E", false), "13-R");
    assert_string_equal(place("-L-L-L-", "E--", false), "1-3");
    assert_string_equal(place("", "-E", true), "-R");
}

static struct pprofd_frame_info round_trip(uint64_t id, size_t name_size, size_t file_size)
{
    struct name_text name = {name_size, {0}}, file = {file_size, {0}};
    struct pprofd_frame_info info = {0};
    memset(name.bytes, 'n', name_size);
    memset(file.bytes, 'f', file_size);
    file.bytes[file_size - 1] = '$';
    noted_name_add(notes, id, &name, &file);
    assert_int_equal(noted_name_describe(notes, &(struct pprofd_frame){id, 7, NULL}, &info), 0);
    assert_int_equal(info.line, 7);
    return info;
}

static void long_names_are_marked_where_they_are_cut(void **state)
{
    (void)state;
    struct pprofd_frame_info info = round_trip(1, 300, 18);
    assert_int_equal(strlen(info.name), 300);
    assert_int_equal(strspn(info.file, "f"), 17);
    info = round_trip(2, NAME_TEXT_BYTES, NAME_TEXT_BYTES);
    assert_string_equal(info.name + strspn(info.name, "n"), "...");
    assert_memory_equal(info.file, "...f", 4);
    assert_string_equal(info.file + 3 + strspn(info.file + 3, "f"), "$");
    info = round_trip(3, 0, 3);
    assert_string_equal(info.name, "ff$");
}

static void notes_in_use_outlast_the_others(void **state)
{
    enum { IN_USE = 200, FIRST_OTHER = 1000 };
    (void)state;
    size_t added = 0;
    for (uint64_t other = FIRST_OTHER; other < FIRST_OTHER + 5 * FRAME_NOTES; other++) {
        round_trip(other, 1, 1);
        for (uint64_t id = 10; other % 100 == 0 && id < 10 + IN_USE; id++)
            if (noted_name_is_wanted(notes, id)) {
                round_trip(id, 1, 1);
                added++;
            }
    }
    assert_int_equal(added, IN_USE);
    assert_true(noted_name_is_wanted(notes, FIRST_OTHER));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_paired_with_loops),
        cmocka_unit_test(cut_stacks_are_paired_from_the_leaf),
        cmocka_unit_test(long_names_are_marked_where_they_are_cut),
        cmocka_unit_test(notes_in_use_outlast_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
