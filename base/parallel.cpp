#include "base/parallel.hpp"

#include <algorithm>
#include <future>
#include <thread>
#include <vector>

namespace keel {

void parallel_for(std::int64_t count, std::int64_t cost, const std::function<void(std::int64_t, std::int64_t)>& body) {
    constexpr double operations_worth_a_thread = 1 << 18;
    static const auto cores = static_cast<double>(std::max(1U, std::thread::hardware_concurrency()));
    const auto items = static_cast<double>(count);
    const double wanted = std::min({cores, items, items * static_cast<double>(cost) / operations_worth_a_thread});
    const auto threads = std::max<std::int64_t>(1, static_cast<std::int64_t>(wanted));

    std::vector<std::future<void>> others;
    for (std::int64_t thread = 1; thread < threads; ++thread) {
        others.push_back(
            std::async(std::launch::async, body, count * thread / threads, count * (thread + 1) / threads));
    }
    body(0, count / threads);
    for (auto& other : others) other.get();
}

}  // namespace keel
