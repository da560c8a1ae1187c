#include "runtime/executable.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"

#include "ops/matmul/matmul.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/state/state.hpp"
#include "runtime/half_tensors.hpp"
#include "runtime/place.hpp"
#include "runtime/plan_file.hpp"

namespace keel {
namespace {

constexpr std::size_t bytes_between_releases = std::size_t{16} << 20;
constexpr std::size_t least_bytes_shared = std::size_t{64} << 10;

void mark_fallback_nodes(Graph& graph, const std::vector<std::string>& names) {
    std::vector<std::string> unmatched = names;
    graph.edit_nodes([&](Node& node) {
        const auto names_it = [&](const std::string& name) { return is_named_by(node, name); };
        node.uses_fallback = node.uses_fallback || std::ranges::any_of(names, names_it);
        std::erase_if(unmatched, names_it);
    });
    if (!unmatched.empty()) refuse("KEEL_FALLBACK names '{}', and the model has no such node or type", unmatched[0]);
}

const Weights* weights_of(const Node& node) {
    return node.operation ? node.operation->packed_weights() : nullptr;
}

/// Lets go of what was packed, so that its file is closed. The passes made these weights for this graph alone.
void drop_source(const Weights& weights) {
    for (const auto& part : weights.parts) drop_source(*part);
    auto& own = const_cast<Weights&>(weights);
    own.source.data = nullptr;
    own.storage = nullptr;
}

bool needs_device(const Node& node) {
    return node.operation &&
           (weights_of(node) != nullptr || node.as<ReadValue>() != nullptr || node.operation->writes_state() ||
            node.operation->is_random() || !node.operation->bodies().empty());
}

std::vector<bool> find_host_nodes(const Graph& graph) {
    std::vector<bool> on_host(graph.nodes.size());
    const auto is_known = [&](ValueId value) {
        return on_host[graph.producers[value]] || graph.producer(value).is_constant;
    };
    const auto is_small = [&](ValueId value) {
        const auto& shape = graph.values[value].known_shape;
        return shape && is_static(*shape) && element_count(*shape) <= longest_shape;
    };
    for (NodeId id = 0; id < graph.nodes.size(); ++id) {
        const Node& node = graph.nodes[id];
        if (!node.operation || needs_device(node)) continue;
        on_host[id] = node.as<ShapeOf>() != nullptr ||
                      (std::ranges::all_of(node.inputs, is_known) && std::ranges::all_of(node.outputs, is_small));
    }
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
        const Node& node = graph.nodes[id];
        if (!node.operation || node.as<ShapeOf>() != nullptr) continue;
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            const bool is_needed = on_host[id] || node.operation->reads_on_host(i);
            const Node& producer = graph.producer(node.inputs[i]);
            // Arithmetic on a request's floats stays on the device, under its contract, and is read back.
            const auto is_device_float = [&](ValueId value) {
                return is_float(graph.values[value].type) && !is_known(value);
            };
            if (is_needed && std::ranges::none_of(producer.inputs, is_device_float) && !needs_device(producer)) {
                on_host[graph.producers[node.inputs[i]]] = true;
            }
        }
    }
    return on_host;
}

/// The values whose elements the host reads, or hands out, be it through a view.
std::vector<bool> find_host_values(const Graph& graph, const std::vector<bool>& on_host) {
    std::vector<bool> is_read(graph.values.size());
    for (const GraphPort& output : graph.outputs) is_read[output.value] = true;
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
        const Node& node = graph.nodes[id];
        if (!node.operation || node.as<ShapeOf>() != nullptr) continue;
        const bool passes_on = node.operation->only_moves_data() &&
                               std::ranges::any_of(node.outputs, [&](ValueId output) { return is_read[output]; });
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            // A lowering may look at indices that it can see, as a Gather does for those outside its axis.
            const bool may_be_indices =
                i > 0 && node.operation->only_moves_data() && !is_float(graph.values[node.inputs[i]].type);
            if (on_host[id] || passes_on || may_be_indices || node.operation->reads_on_host(i))
                is_read[node.inputs[i]] = true;
        }
    }
    return is_read;
}

}  // namespace

Executable::Executable(Graph model, Settings chosen, std::shared_ptr<Backend> device)
    : settings(std::move(chosen)), backend(std::move(device)), graph_(std::move(model)) {
    for (const auto& file : graph.mapped_files) file->check_unchanged();
    graph_.translate_again = nullptr;
    if (settings.plan_file) apply_plan_file(graph_, *settings.plan_file);
    naming_file([&] {
        mark_fallback_nodes(graph_, settings.fallback_nodes);
        PassSettings passes = settings.passes;
        passes.joins_matmuls = backend->joins_matmuls();
        run_passes(graph_, passes);
        on_host_ = find_host_nodes(graph);
        generators = Generators(graph, settings.seed);
        in_half_ = backend->keeps_halves() ? choose_half_nodes(graph_) : std::vector<bool>(graph.nodes.size());
        compile_bodies();
        pack_weights();
        copy_constants();
    });
    graph_.in_memory = nullptr;
    for (const auto& file : std::exchange(graph_.mapped_files, {})) {
        file->release_pages();
        file->check_unchanged();
    }
}

/// The file's pages are dropped along the way, so that the weights are never in memory twice.
void Executable::note_bytes_read(std::size_t bytes) {
    unreleased_bytes_ += bytes;
    if (unreleased_bytes_ < bytes_between_releases) return;
    for (const auto& file : graph.mapped_files) file->release_pages();
    unreleased_bytes_ = 0;
}

/// A host's small graphs are many, and most have nothing to copy.
Queue& Executable::queue() {
    if (!queue_) queue_ = backend->create_queue(false);
    return *queue_;
}

/// Each node gets the compiled graphs in the place of the model's, which hold on to its file.
void Executable::compile_bodies() {
    for (Node& node : graph_.nodes) {
        if (!node.operation || node.operation->bodies().empty()) continue;
        Settings inner = settings;
        inner.plan_file.reset();
        inner.fallback_nodes.clear();
        Bodies compiled;
        for (const std::shared_ptr<const Graph>& given : node.operation->bodies()) {
            Graph body = *given;
            body.path.clear();
            body.folding = graph.folding;
            const auto executable =
                in_context([&] { return describe(node); },
                           [&] { return std::make_shared<Executable>(std::move(body), inner, backend); });
            graph_.folding = executable->graph.folding;
            bodies_[compiled.emplace_back(executable, &executable->graph).get()] = executable;
        }
        node.operation = node.operation->with_bodies(compiled);
    }
}

void Executable::pack_weights() {
    for (const Node& node : graph.nodes) {
        const Weights* weights = weights_of(node);
        // Those with parts lie packed in a host's buffer.
        if (weights == nullptr || !weights->layout.parts.empty() || packed_.contains(weights)) continue;
        const int matrices = node.as<MatMul>() != nullptr ? node.as<MatMul>()->params.results : 1;
        const std::size_t largest = std::min(settings.largest_buffer, backend->largest_buffer());
        packed_[weights] = in_context([&] { return describe(node); },
                                      [&] { return pack_pieces(*weights, matrices, largest, *backend, queue()); });
        note_bytes_read(weights->layout.bytes() * static_cast<std::size_t>(weights->source.matrices));
    }
    if (queue_) queue_->finish();
    for (const auto& entry : packed_) drop_source(*entry.first);
}

/// A large constant is kept once: for both where the device works in host memory, and else on the device alone.
std::shared_ptr<const Storage> Executable::own_copy(const Storage& storage, bool is_read_on_host) {
    std::unique_ptr<Buffer> buffer;
    if (storage.bytes >= least_bytes_shared && storage.bytes <= backend->largest_buffer())
        buffer = backend->allocate(storage.bytes);
    if (buffer && !buffer->host_memory()) {
        if (!is_read_on_host) return device_copy(storage, std::move(buffer));
        buffer.reset();
    }
    const std::shared_ptr<std::byte> memory = buffer ? buffer->host_memory() : os::allocate(storage.bytes);
    std::shared_ptr<std::byte> target = buffer ? queue().map(*buffer, Access::overwrite) : memory;
    for (std::size_t start = 0; start < storage.bytes; start += bytes_between_releases) {
        const std::size_t bytes = std::min(bytes_between_releases, storage.bytes - start);
        std::copy_n(storage.host + start, bytes, target.get() + start);
        note_bytes_read(bytes);
    }
    target.reset();
    if (buffer) queue().finish();
    auto copy = std::make_shared<const Storage>(Storage{storage.bytes, memory.get(), memory});
    constants_[copy.get()] = std::move(buffer);
    return copy;
}

std::shared_ptr<const Storage> Executable::device_copy(const Storage& storage, std::unique_ptr<Buffer> buffer) {
    for (std::size_t start = 0; start < storage.bytes; start += bytes_between_releases) {
        const std::size_t bytes = std::min(bytes_between_releases, storage.bytes - start);
        queue().write(*buffer, start, storage.host + start, bytes);
        queue().finish();
        note_bytes_read(bytes);
    }
    auto copy = std::make_shared<const DeviceStorage>(
        DeviceStorage{{.is_device_constant = true}, {.kind = Place::Kind::buffer, .buffer = buffer.get()}});
    constants_[copy.get()] = std::move(buffer);
    return copy;
}

/// A constant may lie in a mapped file, Keel's own or a host's. Those that were packed or folded away are dropped.
void Executable::copy_constants() {
    std::vector<bool> is_read(graph.values.size());
    for (const GraphPort& output : graph.outputs) is_read[output.value] = true;
    for (const Node& node : graph.nodes) {
        if (!node.operation) continue;
        for (const ValueId input : node.inputs) is_read[input] = true;
    }
    std::unordered_map<const Storage*, std::vector<ValueId>> views;
    std::vector<const Storage*> in_order;
    for (ValueId id = 0; id < graph.values.size(); ++id) {
        TensorRef& tensor = graph_.values[id].tensor;
        if (!is_read[id]) tensor = {};
        if (!tensor.is_on_host()) continue;
        std::vector<ValueId>& sharing = views[tensor.storage.get()];
        if (sharing.empty()) in_order.push_back(tensor.storage.get());
        sharing.push_back(id);
    }
    const std::vector<bool> on_host = find_host_values(graph, on_host_);
    for (const Storage* storage : in_order) {
        const std::shared_ptr<const Storage> copy =
            own_copy(*storage, std::ranges::any_of(views[storage], [&](ValueId id) { return on_host[id]; }));
        for (const ValueId id : views[storage]) graph_.values[id].tensor.storage = copy;
    }
}

Buffer* Executable::constant(const Storage& storage) {
    const std::lock_guard lock(mutex_);
    const auto known = constants_.find(&storage);
    if (known == constants_.end()) return nullptr;
    if (known->second) return known->second.get();
    std::unique_ptr<Buffer> buffer = backend->allocate(storage.bytes);
    queue().write(*buffer, 0, storage.host, storage.bytes);
    queue().finish();
    return (known->second = std::move(buffer)).get();
}

}  // namespace keel
