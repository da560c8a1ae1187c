// A model after its passes, with its weights on a device. Requests share it.
// It holds its own copy of all that it reads, so the model's file may change or go.
#pragma once

#include <map>
#include <mutex>

#include "backends/backend.hpp"
#include "base/errors.hpp"
#include "runtime/generators.hpp"
#include "runtime/settings.hpp"
#include "runtime/weight_pieces.hpp"

namespace keel {

class SharedOps;

class Executable {
public:
    Executable(Graph model, Settings chosen, std::shared_ptr<Backend> device);

    /// Whether a node runs on the host while a request is planned: shape arithmetic, and the integers that feed it.
    bool runs_on_host(NodeId node) const { return on_host_[node]; }

    /// Whether a node's outputs may be kept in 16 bits.
    bool keeps_in_half(NodeId node) const { return in_half_[node]; }

    const std::vector<WeightPiece>& packed(const Weights& weights) const { return packed_.at(&weights); }

    /// The device's copy of a constant of the model, made on first use. Null for any other host data.
    Buffer* constant(const Storage& storage);

    const std::shared_ptr<Executable>& body(const Graph& of_node) const { return bodies_.at(&of_node); }
    /// Runs `work`, and puts the model's file before the message of any error. A body or a host's graph has none.
    template <typename Work>
    decltype(auto) naming_file(const Work& work) const {
        return graph.path.empty() ? work() : in_context([&] { return graph.path; }, work);
    }

    const Settings settings;
    const std::shared_ptr<Backend> backend;
    const Graph& graph = graph_;
    Generators generators;
    SharedOps* shared_ops = nullptr;  ///< a host may set it, and then plans one request at a time

private:
    void compile_bodies();
    void pack_weights();
    void copy_constants();
    std::shared_ptr<const Storage> own_copy(const Storage& storage, bool is_read_on_host);
    std::shared_ptr<const Storage> device_copy(const Storage& storage, std::unique_ptr<Buffer> buffer);
    void note_bytes_read(std::size_t bytes);
    Queue& queue();

    Graph graph_;
    std::size_t unreleased_bytes_ = 0;
    std::vector<bool> on_host_;
    std::vector<bool> in_half_;
    std::map<const Weights*, std::vector<WeightPiece>> packed_;
    std::map<const Graph*, std::shared_ptr<Executable>> bodies_;
    std::mutex mutex_;
    std::unique_ptr<Queue> queue_;
    std::map<const Storage*, std::unique_ptr<Buffer>> constants_;
};

}  // namespace keel
