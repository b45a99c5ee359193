/* With -DLIBRARY, a library to be given another's name; otherwise a plugin that calls it. With
 * -DTLS_BYTES=N, the library needs that much static thread-local storage. */
#ifndef TLS_BYTES
#define TLS_BYTES 1
#endif

long library_answer(void);
long plugin_answer(void);

#ifdef LIBRARY
static _Thread_local volatile char storage[TLS_BYTES] __attribute__((tls_model("initial-exec")));

long library_answer(void)
{
    return 42 + storage[0];
}
#else
long plugin_answer(void)
{
    return library_answer();
}
#endif
