#pragma once

#include "collector/runtime/file_namers.h"

extern const struct file_namer go_namer;
