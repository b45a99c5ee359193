#include "daemon/privilege/powers.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

bool powers_are_held(void)
{
    struct capabilities own = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    syscall(SYS_capget, &own.header, own.sets);
    return geteuid() == 0 || own.sets[0].permitted != 0 || own.sets[1].permitted != 0;
}

/* Root may lack the capability to change its user, or be the only user of its namespace. */
static bool is_unavailable(void)
{
    return errno == EPERM || errno == EINVAL;
}

int powers_give_up(uid_t id)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    if (geteuid() == 0 && ((setgroups(0, NULL) < 0 && !is_unavailable()) ||
                           (setresgid(id, id, id) < 0 && !is_unavailable()) ||
                           (setresuid(id, id, id) < 0 && !is_unavailable())))
        return -errno;
    struct capabilities none = {.header.version = _LINUX_CAPABILITY_VERSION_3};
    if (syscall(SYS_capset, &none.header, none.sets) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return -errno;
    return 0;
}
