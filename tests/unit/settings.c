/* Settings, token files, addresses, and the sockets that they open. */
#include "collector/base/settings.h"

#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static char directory[32];
static struct settings settings;
static struct reason why;

static int enter_new_directory(void **state)
{
    (void)state;
    strcpy(directory, "/tmp/pprofd-unit-XXXXXX");
    settings_default(&settings);
    return !mkdtemp(directory) || chdir(directory) < 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_directory(void **state)
{
    (void)state;
    return nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static unsigned mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & ALLPERMS;
}

static void defaults_and_variables(void **state)
{
    (void)state;
    char text[LISTEN_TEXT_MAX];
    listen_address_format(&settings.listen, text);
    assert_string_equal(text, "127.0.0.1:6060");
    assert_string_equal(settings.runtime_dir, "/run/pprofd");
    assert_int_equal(settings.history_ns, 900000000000);
    assert_int_equal(settings.heap_rate_bytes, 512 * KIB);

    setenv("PPROFD_HZ", " \r\n", 1);
    setenv("PPROFD_NAME", " shop \r\n", 1);
    assert_int_equal(settings_from_environment(&settings, &why), 0);
    assert_int_equal(settings.hz, 100);
    assert_string_equal(settings.name, "shop");
    setenv("PPROFD_HZ", "fast\n", 1);
    assert_int_equal(settings_from_environment(&settings, &why), -EINVAL);
    assert_string_equal(why.text, "PPROFD_HZ: \"fast?\" is not a whole number from 1 to 5000");
}

static void addresses(void **state)
{
    (void)state;
    static const struct {
        const char *typed, *meant;
        bool is_local;
    } good[] = {
        {"80", "127.0.0.1:80", true},
        {":80", "127.0.0.1:80", true},
        {" LocalHost:80\r\n", "127.0.0.1:80", true},
        {"127.8.0.1:0", "127.8.0.1:0", true},
        {"[::1]:80", "[::1]:80", true},
        {"[::ffff:127.0.0.1]:1", "[::ffff:127.0.0.1]:1", true},
        {"UNIX:/a:b c", "unix:/a:b c", true},
        {"0.0.0.0:65535", "0.0.0.0:65535", false},
        {"[::]:80", "[::]:80", false},
        {"[::ffff:10.0.0.1]:1", "[::ffff:10.0.0.1]:1", false},
    };
    struct listen_address address;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        char text[LISTEN_TEXT_MAX];
        assert_int_equal(listen_address_parse(good[i].typed, &address, &why), 0);
        listen_address_format(&address, text);
        assert_string_equal(text, good[i].meant);
        assert_int_equal(listen_address_is_local(&address), good[i].is_local);
    }
    static const char *const bad[] = {
        "",      "65536",    "localhost",      "::1",   "::1:80",  "[::1]",
        "[x]:1", "1.2.3:80", "example.org:80", "unix:", "unix:@a", ":-1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (listen_address_parse(bad[i], &address, &why) == 0)
            fail_msg("took \"%s\"", bad[i]);
}

static void token_files(void **state)
{
    (void)state;
    char token[TOKEN_MAX], too_long[TOKEN_MAX + 1] = "";
    assert_int_equal(settings_read_token(&settings, token, &why), 0);
    assert_string_equal(token, "");
    assert_int_equal(settings_set(&settings, "token-file", "token", &why), 0);
    assert_int_equal(settings_read_token(&settings, token, &why), -ENOENT);
    write_file("token", "\xef\xbb\xbf Secret\r\n\r\n");
    assert_int_equal(settings_read_token(&settings, token, &why), 0);
    assert_string_equal(token, "Secret");

    const char *const bad[] = {" \n", "one\ntwo", memset(too_long, 'x', TOKEN_MAX)};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        write_file("token", bad[i]);
        assert_true(settings_read_token(&settings, token, &why) < 0);
    }
    unlink("token");
    mkfifo("token", 0600);
    assert_int_equal(settings_read_token(&settings, token, &why), -EINVAL);
}

static void port_zero_is_kept(void **state)
{
    (void)state;
    settings_set(&settings, "listen", "0", &why);
    CLEANUP(close_fd) const int fd = settings_listen(&settings, &why);
    assert_true(fd >= 0);
    assert_int_equal(settings_listen(&settings, &why), -EADDRINUSE);
}

static void unix_socket_replaces_only_a_dead_one(void **state)
{
    (void)state;
    umask(0);
    settings_set(&settings, "listen", "unix:socket", &why);
    int fd = settings_listen(&settings, &why);
    assert_int_equal(mode_of("socket"), 0600);
    assert_int_equal(settings_listen(&settings, &why), -EADDRINUSE);
    assert_int_equal(accept(fd, NULL, NULL), -1);
    close(fd);
    fd = settings_listen(&settings, &why);
    assert_int_equal(close(fd), 0);
    listen_remove(&settings.listen);
    assert_int_equal(access("socket", F_OK), -1);

    write_file("socket", "precious");
    assert_int_equal(settings_listen(&settings, &why), -EEXIST);
    assert_int_equal(access("socket", F_OK), 0);
}

static int listen_as_instance(int instance, unsigned mode)
{
    char path[128];
    snprintf(path, sizeof path, "%s/run/a.b.%u.%d.sock", directory, geteuid(), instance);
    const int fd = settings_listen(&settings, &why);
    assert_true(fd >= 0);
    assert_string_equal(listen_address_path(&settings.listen), path);
    assert_int_equal(mode_of(path), mode);
    return fd;
}

static void daemon_sockets_take_the_lowest_free_number(void **state)
{
    (void)state;
    umask(077);
    settings_set(&settings, "listen", " Daemon", &why);
    settings_set(&settings, "runtime-dir", "./run", &why);
    settings_set(&settings, "name", "a.b", &why);
    const int first = listen_as_instance(1, 0600);
    const int second = listen_as_instance(2, 0600);
    assert_int_equal(mode_of("run"), 01777);
    close(first);
    chmod("run", 03777);
    close(listen_as_instance(1, 0660));
    close(second);
}

#define IN_DIRECTORY(test)                                                                         \
    cmocka_unit_test_setup_teardown(test, enter_new_directory, remove_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(defaults_and_variables),
        IN_DIRECTORY(addresses),
        IN_DIRECTORY(token_files),
        IN_DIRECTORY(port_zero_is_kept),
        IN_DIRECTORY(unix_socket_replaces_only_a_dead_one),
        IN_DIRECTORY(daemon_sockets_take_the_lowest_free_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
