// Tensors that live across a read-back. The memory plan sees one run of steps at a time, so they lie outside it.
#pragma once

#include <map>
#include <unordered_map>

#include "backends/backend.hpp"

namespace keel {

class KeptTensors {
public:
    /// Null for a tensor that is not kept.
    Buffer* find(std::size_t tensor) const;

    void keep(std::size_t tensor, std::size_t bytes, Backend& backend);

    /// Frees for reuse the buffer of each tensor that no node from `position` on reads.
    void release_before(std::size_t position, const std::vector<std::size_t>& last_uses);

    /// The buffers that the last inference used stay for the next.
    void release_all();

private:
    std::unique_ptr<Buffer> take_free(std::size_t bytes);

    std::unordered_map<std::size_t, std::unique_ptr<Buffer>> held_;
    std::multimap<std::size_t, std::size_t> by_last_use_;  ///< a view that is made later can put a last use off
    std::multimap<std::size_t, std::unique_ptr<Buffer>> free_by_size_;
};

}  // namespace keel
