/* What an OTLP message says beyond its snapshot. */
#pragma once

#include "collector/base/common.h"

#define OTLP_CONTENT_TYPE "application/x-protobuf"
#define SERVICE_NAME_ATTRIBUTE "service.name"

enum { RESOURCE_ATTRIBUTES_MAX = 128, PROFILE_ID_BYTES = 16 };

/* Any bytes but NUL. */
struct attribute {
    const char *key;
    const char *value;
};

struct otlp_origin {
    const struct attribute *resource; /* with distinct keys */
    size_t resource_count;
    /* Null, or PROFILE_ID_BYTES. Each sample type's Profile gets an id that is made from them. */
    const uint8_t *id;
};
