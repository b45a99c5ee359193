// Spends its time in the C++ library, and in throwing exceptions through frames with destructors.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace
{

struct Shape {
    virtual ~Shape() = default;
    virtual std::string describe(int size) const = 0;
};

struct Square : Shape {
    std::string describe(int size) const override
    {
        std::ostringstream text;
        text << "square " << size * 1.5;
        if (size % 64 == 0)
            throw std::range_error(text.str());
        return text.str();
    }
};

__attribute__((noinline)) size_t work(const std::function<std::string(int)> &describe)
{
    std::map<std::string, int> counts;
    std::vector<std::string> names;
    for (int size = 0; size < 200; size++) {
        try {
            names.push_back(describe(size));
        } catch (const std::range_error &error) {
            names.emplace_back(error.what());
        }
        counts[names.back()]++;
    }
    std::sort(names.begin(), names.end());
    return counts.size();
}

} // namespace

int main()
{
    const std::unique_ptr<Shape> shape = std::make_unique<Square>();
    while (work([&](int size) { return shape->describe(size); }) > 0) {
    }
}
