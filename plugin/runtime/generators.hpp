// Where the random nodes of a compiled model stand in their sequences. Its requests share them, so no two draw alike.
#pragma once

#include <atomic>
#include <map>

#include "graph/graph.hpp"

namespace keel {

/// What a node asked of Lowering::draw, and the tensor that it was given.
struct Draw {
    TensorRef start;
    std::optional<std::uint64_t> key;
    std::uint64_t blocks = 0;
};

class Generators {
public:
    Generators() = default;

    /// With no seed, the system gives one.
    Generators(const Graph& graph, std::optional<std::uint64_t> seed);

    /// Writes the draw's tensor for the next run. Any thread may call it.
    void advance(const Node& node, const Draw& draw);

private:
    struct Generator {
        std::uint64_t key = 0;
        std::atomic<std::uint64_t> next_block = 0;
    };
    std::map<const Node*, Generator> generators_;
};

}  // namespace keel
