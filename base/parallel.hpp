#pragma once

#include <cstdint>
#include <functional>

namespace keel {

/// Calls `body(begin, end)` on ranges that cover [0, count), on several threads where the work repays them.
/// `cost` is the rough number of operations for one item. The first exception is thrown on to the caller.
void parallel_for(std::int64_t count, std::int64_t cost, const std::function<void(std::int64_t, std::int64_t)>& body);

}  // namespace keel
