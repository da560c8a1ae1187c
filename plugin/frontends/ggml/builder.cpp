#include "frontends/ggml/builder.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

/// Precision has ggml's numbers. ggml lets an accumulator of q8 or q4 through, which can only mean the widest.
Contract stated_by(const ggml_tensor* node) {
    const auto known = [](ggml_prec asked, bool (*is_allowed)(Precision)) {
        const auto precision = static_cast<Precision>(asked);
        return precision == Precision::undefined || is_allowed(precision) ? precision : Precision::f32;
    };
    return {.acc = known(host().get_acc(node), is_float_rank), .src = known(host().get_src(node, 1), is_rank)};
}

bool is_whole(const TensorView& view, const ggml_tensor* root) {
    return !is_weight_only(view.type) && view.offset == 0 && view.is_dense() &&
           view.count() == element_count(shape_of(root));
}

}  // namespace

Builder::Builder(const ggml_cgraph& source, Device& device) : source_(source), device_(device) {
    for (const ggml_tensor* node : nodes_of(source)) {
        // An RPC server passes on any node, without asking.
        if (const WhyNot reason = has_no_work(node) ? std::nullopt : why_not_node(node))
            refuse("node '{}' ({}): {}", node->name, host().op_desc(node), *reason);
    }
    pack_weights();
    for (const ggml_tensor* node : nodes_of(source)) {
        if (!has_no_work(node)) translate(node);
    }
}

void Builder::pack_weights() {
    const WeightUses uses = find_weight_uses(source_);
    for (const ggml_tensor* tensor : uses.packable) {
        Memory& memory = memory_of(tensor, device_);
        const std::size_t offset = offset_of(tensor);
        if (!uses.multiplied.contains(tensor) && !memory.is_packed(offset)) continue;
        const std::int64_t columns = tensor->ne[1] / packed_columns * packed_columns;
        WeightLayout layout = cpu::layout_for(
            cpu::rows_as_source(type_of(tensor), columns * tensor->ne[2] * tensor->ne[3], tensor->ne[0]));
        if (!memory.pack(offset, layout)) continue;
        layout.columns = columns;
        layout.parts = {{.offset = static_cast<std::int64_t>(offset)}};
        weights_[tensor] = std::make_shared<Weights>(Weights{.layout = layout, .storage = memory.weights});
    }
}

void Builder::translate(const ggml_tensor* node) {
    node_ = node;
    in_context([&] { return fmt::format("node '{}' ({})", node->name, host().op_desc(node)); },
               [&] { rule_for(node)->translate(*this, node); });
}

std::unique_ptr<BoundProgram> Builder::program() && {
    const TensorSet outputs = find_outputs(source_);
    Tensors targets;
    for (const ggml_tensor* root : results_) {
        if (!outputs.contains(root)) continue;
        const TensorView view = view_of(root);
        const TensorRef& target =
            targets.emplace_back(TensorRef{region_of(root), is_weight_only(view.type) ? as_bytes(view) : view});
        memory_of(root, device_).unpack(offset_of(root), target.storage->bytes);
        graph_.outputs.push_back({.value = roots_.at(root).value});
    }
    // Memory that an RPC client uses again can hold both a tensor that looked like weights, and a result.
    for (const auto& [tensor, weights] : weights_) {
        if (!memory_of(tensor, device_).is_packed(offset_of(tensor))) return Builder(source_, device_).program();
    }
    return std::make_unique<BoundProgram>(std::move(graph_), targets, device_.backend(),
                                          device_.configuration.settings);
}

std::shared_ptr<const Region> Builder::region_of(const ggml_tensor* root) const {
    return std::make_shared<Region>(
        Region{{host().nbytes(root)}, memory_of(root, device_).buffer.get(), offset_of(root)});
}

Builder::Root& Builder::open(const ggml_tensor* tensor, const TensorView& view) {
    const ggml_tensor* root = root_of(tensor);
    if (!roots_.contains(root)) {
        const std::shared_ptr<const Region> region = roots_[root].region = region_of(root);
        const Shape shape = {static_cast<std::int64_t>(region->bytes)};
        const NodeId id = graph_.add({.name = root->name, .type = "NONE"},
                                     {{ElementType::u8, shape, {region, TensorView::dense(ElementType::u8, shape)}}});
        set_value(root, graph_.nodes[id].outputs[0]);
    }
    Root& found = roots_.at(root);
    if (found.region) {
        const auto [first, end] = reach_of(view);
        memory_of(root, device_).unpack(found.region->offset + first, end - first);
    }
    return found;
}

void Builder::set_value(const ggml_tensor* root, ValueId value) {
    roots_[root].value = value;
    owners_[value] = root;
}

ValueId Builder::read(const ggml_tensor* tensor, const TensorView& view) {
    const Root& root = open(tensor, view);
    const bool is_as_made = !root.region && is_whole(view, root_of(tensor)) && shape(root.value) == view.sizes;
    return is_as_made ? root.value : alias(root.value, view);
}

ValueId Builder::alias(ValueId value, const TensorView& view) {
    const Shape key =
        joined({{GGML_OP_VIEW, static_cast<std::int64_t>(value), static_cast<std::int64_t>(view.type), view.offset},
                view.sizes,
                view.strides});
    return once(key, [&] {
        const NodeId id = graph_.add(
            {.name = node_->name, .type = "VIEW", .operation = std::make_shared<Alias>(view), .inputs = {value}},
            {{view.type, view.sizes}});
        const ValueId seen = graph_.nodes[id].outputs[0];
        if (owners_.contains(value)) owners_[seen] = owners_.at(value);
        return seen;
    });
}

std::shared_ptr<const Weights> Builder::packed(const ggml_tensor* tensor) const {
    return weights_.contains(tensor) ? weights_.at(tensor) : nullptr;
}

ValueId Builder::add(std::shared_ptr<const Operation> operation, std::vector<ValueId> inputs) {
    Node node{.name = node_->name,
              .type = host().op_desc(node_),
              .operation = std::move(operation),
              .inputs = std::move(inputs),
              .stated = stated_by(node_),
              .origins = {node_->name}};
    device_.configuration.apply(node);
    const Values known = gather_inputs(node, graph_.values);
    const Value result{node.operation->output_type(0, known), node.operation->output_shapes(known)[0]};
    const ValueId value = graph_.values.size();
    for (const ValueId input : node.inputs) {
        if (owners_.contains(input)) roots_.at(owners_.at(input)).readers.push_back(value);
    }
    graph_.add(std::move(node), {result});
    return value;
}

ValueId Builder::add(ElementType type, Shape shape, std::vector<ValueId> inputs, Recipe::Make make) {
    return add(std::make_shared<Recipe>(type, std::move(shape), std::move(make)), std::move(inputs));
}

ValueId Builder::once(const Shape& key, const std::function<ValueId()>& make) {
    if (!made_.contains(key)) made_.emplace(key, make());
    return made_.at(key);
}

void Builder::define(ValueId value) {
    const ggml_tensor* root = root_of(node_);
    if (root == node_) results_.push_back(root);
    const TensorView view = view_of(node_);
    if (root == node_ || (is_whole(view, root) && !open(node_, view).region)) return set_value(root, value);
    overwrite(node_, view, value);
}

void Builder::overwrite(const ggml_tensor* tensor, const TensorView& place, ValueId value) {
    store_in(tensor, place, {value}, [](Lowering& lowering, const Tensors& inputs, const TensorRef& target) {
        lowering.copy(lowering.reshape(inputs[0], target.view.sizes), target);
    });
}

void Builder::store_in(const ggml_tensor* target, const TensorView& place, std::vector<ValueId> inputs,
                       Store::Write write) {
    Root& root = open(target, view_of(target));
    inputs.insert(inputs.begin(), root.value);
    for (const auto& [tensor, other] : roots_) {
        const bool shares_memory =
            &other != &root && root.region && other.region && root.region->overlaps(*other.region);
        if (shares_memory) inputs.push_back(other.value);
        if (shares_memory || &other == &root) inputs.insert(inputs.end(), other.readers.begin(), other.readers.end());
    }
    set_value(root_of(target), add(std::make_shared<Store>(place, std::move(write)), std::move(inputs)));
    root.readers.clear();
}

const Node* Builder::maker_of(const ggml_tensor* tensor) const {
    const auto root = roots_.find(root_of(tensor));
    if (root == roots_.end()) return nullptr;
    const ValueId made = root->second.value;
    const Node& maker = graph_.producer(made);
    const auto is_intact = [&](ValueId input) {
        return !owners_.contains(input) || std::ranges::count(roots_.at(owners_.at(input)).readers, made) != 0;
    };
    return std::ranges::all_of(maker.inputs, is_intact) ? &maker : nullptr;
}

}  // namespace keel::ggml
