#include "runtime/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace keel {

MemoryPlan plan_memory(const std::vector<Lifetime>& tensors) {
    std::vector<std::size_t> order(tensors.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t tensor) { return tensors[tensor].first; });

    MemoryPlan plan{.slot_of = std::vector<std::size_t>(tensors.size())};
    std::multimap<int, std::size_t> busy_until;
    std::multimap<std::size_t, std::size_t> free_by_size;
    for (const std::size_t index : order) {
        const Lifetime& tensor = tensors[index];
        while (!busy_until.empty() && busy_until.begin()->first < tensor.first) {
            const std::size_t freed = busy_until.extract(busy_until.begin()).mapped();
            free_by_size.emplace(plan.slot_bytes[freed], freed);
        }
        // The smallest free slot that fits, else the largest, which grows, else a new one.
        auto chosen = free_by_size.lower_bound(tensor.bytes);
        if (chosen == free_by_size.end() && !free_by_size.empty()) --chosen;
        const std::size_t slot =
            chosen == free_by_size.end() ? plan.slot_bytes.size() : free_by_size.extract(chosen).mapped();
        if (slot == plan.slot_bytes.size()) plan.slot_bytes.push_back(0);
        plan.slot_bytes[slot] = std::max(plan.slot_bytes[slot], tensor.bytes);
        plan.slot_of[index] = slot;
        busy_until.emplace(tensor.last, slot);
    }
    return plan;
}

}  // namespace keel
