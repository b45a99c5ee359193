/* Allocates known numbers of blocks on command, with every form of new and delete. */
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <new>
#include <string>
#include <unistd.h>

/* Some compilers declare the sized forms only when they are asked to. */
void operator delete(void *block, size_t size) noexcept;
void operator delete[](void *block, size_t size) noexcept;
void operator delete(void *block, size_t size, std::align_val_t alignment) noexcept;
void operator delete[](void *block, size_t size, std::align_val_t alignment) noexcept;

enum { SMALL = 96, LARGE = 300 << 10, FORM = 1024, HELD_MAX = 1 << 21 };

static char *volatile held[HELD_MAX];
static long held_count;

static void hold(char *block)
{
    held[held_count++] = block;
}

static void discard(char *block)
{
    held[held_count] = block;
    delete[] block;
}

#define BLOCKS(name, size, fate)                                                                   \
    extern "C" __attribute__((noinline)) long name(long count)                                     \
    {                                                                                              \
        for (long i = 0; i < count; i++)                                                           \
            fate(new char[size]);                                                                  \
        return count * (size);                                                                     \
    }
BLOCKS(keep_small, SMALL, hold)
BLOCKS(keep_large, LARGE, hold)
BLOCKS(churn_small, SMALL, discard)
BLOCKS(churn_large, LARGE, discard)

static void *volatile made[12];
static const auto alignment = std::align_val_t(256);

extern "C" __attribute__((noinline)) long forms()
{
    made[0] = operator new(FORM);
    made[1] = operator new(FORM);
    made[2] = operator new(FORM, std::nothrow);
    made[3] = operator new(FORM, alignment);
    made[4] = operator new(FORM, alignment);
    made[5] = operator new(FORM, alignment, std::nothrow);
    made[6] = operator new[](FORM);
    made[7] = operator new[](FORM);
    made[8] = operator new[](FORM, std::nothrow);
    made[9] = operator new[](FORM, alignment);
    made[10] = operator new[](FORM, alignment);
    made[11] = operator new[](FORM, alignment, std::nothrow);
    return 12;
}

static long release()
{
    operator delete(made[0]);
    operator delete(made[1], FORM);
    operator delete(made[2], std::nothrow);
    operator delete(made[3], alignment);
    operator delete(made[4], FORM, alignment);
    operator delete(made[5], alignment, std::nothrow);
    operator delete[](made[6]);
    operator delete[](made[7], FORM);
    operator delete[](made[8], std::nothrow);
    operator delete[](made[9], alignment);
    operator delete[](made[10], FORM, alignment);
    operator delete[](made[11], alignment, std::nothrow);
    return 0;
}

/* More than there is address space for. */
constexpr size_t TOO_MUCH = SIZE_MAX / 4 * (sizeof(size_t) == 8 ? 1 : 3);

static long overreach()
{
    try {
        made[0] = operator new(TOO_MUCH);
    } catch (const std::bad_alloc &) {
        return 1;
    }
    return 0;
}

int main()
{
    std::string name;
    for (long count = 0; std::cin >> name >> count;) {
        const long result = name == "keep_small"    ? keep_small(count)
                            : name == "keep_large"  ? keep_large(count)
                            : name == "churn_small" ? churn_small(count)
                            : name == "churn_large" ? churn_large(count)
                            : name == "forms"       ? forms()
                            : name == "overreach"   ? overreach()
                                                    : release();
        std::cout << "done " << getpid() << ' ' << result << std::endl;
    }
}
