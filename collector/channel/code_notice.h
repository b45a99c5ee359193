/* A call of pprofd_name_code, on its way to the gatherer. */
#pragma once

#include "collector/base/common.h"

enum { CODE_NAME_MAX = 1024 };

/* In a ring it is followed by the name, which is empty if the code is gone, and a NUL. */
struct code_notice {
    uint64_t start;
    uint64_t size;
    int64_t time_ns; /* on the coarse clock, as a sample's is */
};

/* Room for one, with the longest name. */
union code_notice_copy {
    struct {
        struct code_notice notice;
        char name[CODE_NAME_MAX];
    };
    uint64_t words[(sizeof(struct code_notice) + CODE_NAME_MAX) / sizeof(uint64_t)];
};
