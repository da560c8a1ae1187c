#include "runtime/kept_tensors.hpp"

namespace keel {

Buffer* KeptTensors::find(std::size_t tensor) const {
    const auto found = held_.find(tensor);
    return found == held_.end() ? nullptr : found->second.get();
}

/// The smallest that fits. Where none does, the largest goes, so that growing shapes leave no heap of small buffers.
std::unique_ptr<Buffer> KeptTensors::take_free(std::size_t bytes) {
    const auto fitting = free_by_size_.lower_bound(bytes);
    if (fitting != free_by_size_.end()) return std::move(free_by_size_.extract(fitting).mapped());
    if (!free_by_size_.empty()) free_by_size_.erase(std::prev(fitting));
    return nullptr;
}

void KeptTensors::keep(std::size_t tensor, std::size_t bytes, Backend& backend) {
    std::unique_ptr<Buffer> buffer = take_free(bytes);
    held_.emplace(tensor, buffer ? std::move(buffer) : backend.allocate(bytes));
    by_last_use_.emplace(0, tensor);
}

void KeptTensors::release_before(std::size_t position, const std::vector<std::size_t>& last_uses) {
    while (!by_last_use_.empty() && by_last_use_.begin()->first < position) {
        const std::size_t tensor = by_last_use_.extract(by_last_use_.begin()).mapped();
        if (last_uses[tensor] >= position) {
            by_last_use_.emplace(last_uses[tensor], tensor);
            continue;
        }
        std::unique_ptr<Buffer> buffer = std::move(held_.extract(tensor).mapped());
        const std::size_t bytes = buffer->size();
        free_by_size_.emplace(bytes, std::move(buffer));
    }
}

void KeptTensors::release_all() {
    for (auto& [tensor, buffer] : held_) {
        const std::size_t bytes = buffer->size();
        free_by_size_.emplace(bytes, std::move(buffer));
    }
    held_.clear();
    by_last_use_.clear();
}

}  // namespace keel
