#include "runtime/generators.hpp"

#include <random>

#include "base/elements.hpp"

namespace keel {

Generators::Generators(const Graph& graph, std::optional<std::uint64_t> seed) {
    for (const Node& node : graph.nodes) {
        if (!node.operation || !node.operation->is_random()) continue;
        if (!seed) {
            std::random_device system;
            seed = std::uint64_t{system()} << 32 | system();
        }
        // The name tells apart the nodes of bodies and of a host's regions, which all have the same seed.
        std::vector<std::uint64_t> words = {*seed, *seed >> 32, generators_.size()};
        for (const char letter : node.name) words.push_back(static_cast<unsigned char>(letter));
        std::seed_seq mixed(words.begin(), words.end());
        generators_[&node].key = std::mt19937_64(mixed)();
    }
}

void Generators::advance(const Node& node, const Draw& draw) {
    Generator& generator = generators_.at(&node);
    std::int64_t place = 0;
    for (const std::uint64_t word : {draw.key.value_or(generator.key), generator.next_block.fetch_add(draw.blocks)})
        store_integer(ElementType::i64, draw.start.writable(), place++, static_cast<std::int64_t>(word));
}

}  // namespace keel
