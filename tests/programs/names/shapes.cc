/* Spins in C++ functions of each kind, with the standard library inlined into them. */
#include <algorithm>
#include <cstdio>
#include <map>
#include <vector>

static volatile long sink;

namespace shapes
{
namespace
{
inline __attribute__((always_inline)) void hidden(long count)
{
    const auto add = [](long value) __attribute__((always_inline))
    {
        sink = sink + value;
    };
    for (long i = 0; i < count; i++)
        add(i);
}
} // namespace

template <typename Number> struct Grid {
    __attribute__((noinline)) void fill(Number count) const
    {
        hidden(count);
    }
};

__attribute__((noinline)) long order(int count)
{
    std::map<int, int> seen;
    std::vector<int> values;
    for (int i = 0; i < count; i++)
        values.push_back(seen[i * 7 % count] = i);
    std::sort(values.begin(), values.end());
    return values.back();
}
} // namespace shapes

int main(int count, char **)
{
    sink = shapes::order(count * 100);
    std::puts("ready");
    std::fflush(stdout);
    for (;;)
        shapes::Grid<long>().fill(count * 1000000L);
}
