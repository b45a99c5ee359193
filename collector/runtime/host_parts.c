#include "collector/runtime/built_ins.h"

#include "collector/runtime/cpython/runtime.h"
#include "collector/runtime/go/runtime.h"
#include "collector/runtime/perl/runtime.h"
#include "collector/runtime/php/runtime.h"
#include "collector/runtime/ruby/runtime.h"
#include "collector/runtime/v8/runtime.h"

#define ENTRY(number, part) [number] = IS_PROVEN(number) ? &(part) : NULL

const struct host_part *const host_parts[BUILT_IN_COUNT] = {
    ENTRY(BUILT_IN_CPYTHON, cpython_host_part), ENTRY(BUILT_IN_GO, go_host_part),
    ENTRY(BUILT_IN_PERL, perl_host_part),       ENTRY(BUILT_IN_PHP, php_host_part),
    ENTRY(BUILT_IN_V8, v8_host_part),           ENTRY(BUILT_IN_RUBY, ruby_host_part),
};
