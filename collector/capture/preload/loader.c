/* Hearing of libraries as they come and go. dlopen is not wrapped, since it searches by its
 * caller's RUNPATH. */
#include "collector/capture/preload/state.h"

/* Every library's start-up code calls this if anyone defines it, just after it has been mapped.
 * One that does not is found by its first sample. */
void __gmon_start__(void);
EXPORT void __gmon_start__(void)
{
    if (!library.running)
        return;
    QUIETLY;
    library.agent->library_loaded(profiled_freely());
}

EXPORT int dlclose(void *handle)
{
    if (!profiled())
        return REAL(dlclose)(handle);
    library.agent->before_unload(!this_thread.confined);
    const int result = REAL(dlclose)(handle);
    library.agent->after_unload(!this_thread.confined);
    return result;
}
