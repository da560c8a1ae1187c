// One of ggml's graphs as Keel's.
#pragma once

#include "frontends/ggml/host.hpp"
#include "graph/graph.hpp"

namespace keel::ggml {

/// The host's buffers, in which weights are packed where they lie.
class Buffers {
public:
    virtual ~Buffers() = default;

    /// The first `columns` rows of each of a tensor's matrices, packed. Null where they stay as they are.
    /// A table that nothing multiplies is worth using so only if it is packed already.
    virtual std::shared_ptr<const Weights> packed(const ggml_tensor* tensor, std::int64_t columns,
                                                  bool is_multiplied) = 0;

    /// The graph reads or writes these bytes of a root, so they must not be packed.
    virtual void open(const ggml_tensor* root, std::size_t first, std::size_t end) = 0;
};

/// Each input of the graph is a root that lies in the host's buffers, as its bytes. Each output is a root that the
/// host may read afterwards: its elements in order, or for blocks its bytes.
struct Translation {
    Graph graph;
    std::vector<const ggml_tensor*> inputs;
    std::vector<const ggml_tensor*> outputs;
};

Translation translate(const ggml_cgraph& source, Buffers& buffers);

}  // namespace keel::ggml
