/* A call of pprofd_name_code, on its way to the collector. */
#pragma once

#include "collector/base/common.h"

enum { CODE_NAME_MAX = 1024 };

struct code_notice {
    uint64_t start;
    uint64_t size;
    int64_t time_ns; /* on the coarse clock, as a sample's is */
    char name[];     /* empty if the code is gone */
};
