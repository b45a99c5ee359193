/* C++ for a C program to load. */
#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>

/* Some compilers declare it only when they are asked to. */
void operator delete(void *block, size_t size, std::align_val_t alignment) noexcept;

/* More than there is address space for. */
constexpr size_t TOO_MUCH = SIZE_MAX / 4 * (sizeof(size_t) == 8 ? 1 : 3);

static bool throws_when_out_of_memory()
{
    static bool handled;
    std::set_new_handler([] {
        handled = true;
        std::set_new_handler(nullptr);
    });
    try {
        void *volatile block = operator new[](TOO_MUCH);
        operator delete[](block);
    } catch (const std::bad_alloc &) {
        return handled && !operator new(TOO_MUCH, std::nothrow);
    }
    return false;
}

extern "C" void *plugin_allocate(size_t size)
{
    const std::string scratch(size, 'x');
    void *volatile aligned = operator new(size, std::align_val_t(512));
    const bool good = (uintptr_t)aligned % 512 == 0 && throws_when_out_of_memory();
    operator delete(aligned, size, std::align_val_t(512));
    void *volatile block = good ? malloc(scratch.size()) : nullptr;
    return block;
}
