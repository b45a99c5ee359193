/* A library that starts a sanitizer's runtime before any other code runs, as a sanitized executable
 * would. INIT is the runtime's function for that. */
void INIT(void);

__attribute__((constructor)) static void start_runtime(void)
{
    INIT();
}
