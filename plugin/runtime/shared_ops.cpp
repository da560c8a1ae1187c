#include "runtime/shared_ops.hpp"

#include <utility>

namespace keel {
namespace {

// The products of 30 layers, at 32 sizes of batch.
constexpr std::size_t ops_in_a_table = 4096;

/// Enough to tell layers and batches apart. Equality decides.
std::size_t hash_of(const KernelDesc& op) {
    constexpr std::size_t odd_multiplier = 0x9E3779B1;
    auto hash = static_cast<std::size_t>(op.kind());
    const auto add = [&](std::int64_t value) { hash = hash * odd_multiplier + static_cast<std::size_t>(value); };
    const auto add_view = [&](const TensorView& view) {
        add(view.offset);
        for (const std::int64_t size : view.sizes) add(size);
    };
    add_view(op.output);
    for (const TensorView& input : op.inputs) add_view(input);
    for (const WeightPart& part : op.weights.parts) add(part.offset);
    return hash;
}

}  // namespace

std::shared_ptr<const PreparedOp> SharedOps::prepare(KernelDesc&& op, const Node& node, Backend& backend,
                                                     const Settings& settings, Preparing how) {
    if (node.uses_fallback) return prepare_op(std::move(op), node, backend, settings);
    const std::size_t hash = hash_of(op);
    const auto find = [&](const Table& table) -> std::shared_ptr<const PreparedOp> {
        for (auto [entry, end] = table.equal_range(hash); entry != end; ++entry) {
            if (entry->second->op == op) return entry->second;
        }
        return nullptr;
    };
    std::shared_ptr<const PreparedOp> prepared = find(newer_);
    if (prepared) return prepared;
    prepared = find(older_);
    if (!prepared) prepared = prepare_op(std::move(op), node, backend, settings, how);
    if (!prepared || !prepared->task->is_shareable()) return prepared;
    // These are most of an op's memory, and only an explanation reads them.
    if (!settings.explain_directory) prepared->task->choice.rejected = std::vector<Rejection>();
    if (newer_.size() == ops_in_a_table) older_ = std::exchange(newer_, {});
    newer_.emplace(hash, prepared);
    return prepared;
}

}  // namespace keel
