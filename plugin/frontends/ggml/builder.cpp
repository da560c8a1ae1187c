#include "frontends/ggml/builder.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "frontends/ggml/names.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/alias/aliases.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/steps.hpp"

namespace keel::ggml {
namespace {

/// Precision has ggml's numbers. ggml lets an accumulator of q8 or q4 through, which can only mean the widest.
Contract stated_by(const ggml_tensor* node, Precision store) {
    const auto known = [](ggml_prec asked, bool (*is_allowed)(Precision)) {
        const auto precision = static_cast<Precision>(asked);
        return precision == Precision::undefined || is_allowed(precision) ? precision : Precision::f32;
    };
    return {known(host().get_acc(node), is_float_rank), known(host().get_src(node, 1), is_rank), store};
}

bool is_whole(const TensorView& view, const ggml_tensor* root) {
    return !is_weight_only(view.type) && view.type == type_of(root) && view.offset == 0 && view.is_dense() &&
           view.count() == element_count(shape_of(root));
}

/// A depthwise convolution's result has its channels innermost where its source has.
bool is_permuted(const ggml_tensor* root) {
    return !is_weight_only(type_of(root)) && !view_of(root).is_dense();
}

/// The elements of a permuted tensor, from their own order to that of memory.
TensorView in_memory_order(const TensorView& view) {
    Shape order = {0, 1, 2, 3};
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) { return view.strides[axis]; });
    if (!view.permuted(order).is_dense()) refuse("its result has gaps in memory");
    return TensorView::dense(view.type, view.sizes).permuted(order);
}

}  // namespace

Translation translate(const ggml_cgraph& source, Buffers& buffers) {
    return std::move(Builder(source, buffers).result);
}

Builder::Builder(const ggml_cgraph& source, Buffers& buffers) : buffers_(buffers) {
    const auto context = [](const ggml_tensor* node) {
        return fmt::format("node '{}' ({})", printable(node->name), host().op_desc(node));
    };
    for (const ggml_tensor* node : nodes_of(source)) {
        // An RPC server passes on any node, without asking.
        if (const WhyNot reason = has_no_work(node) ? std::nullopt : why_not_node(node))
            refuse("{}: {}", context(node), *reason);
    }
    const WeightUses uses = find_weight_uses(source);
    for (const ggml_tensor* tensor : uses.packable) {
        const std::int64_t columns = tensor->ne[1] / packed_columns * packed_columns;
        weights_[tensor] = buffers.packed(tensor, columns, uses.multiplied.contains(tensor));
    }
    const TensorSet outputs = find_outputs(source);
    for (const ggml_tensor* node : nodes_of(source)) {
        if (has_no_work(node)) continue;
        node_ = node;
        name_ = name_of(node);
        in_context([&] { return context(node); }, [&] { rule_for(node)->translate(*this, node); });
        if (node->view_src == nullptr && outputs.contains(node)) result.outputs.push_back(node);
    }
    for (const ggml_tensor* root : result.outputs) {
        buffers.open(root, 0, host().nbytes(root));
        result.graph.outputs.push_back({.value = roots_.at(root).value});
    }
}

Builder::Root& Builder::open(const ggml_tensor* tensor, const TensorView& view) {
    const ggml_tensor* root = root_of(tensor);
    if (!roots_.contains(root)) {
        const Shape bytes = {static_cast<std::int64_t>(host().nbytes(root))};
        result.graph.add_input({.name = root->name, .type = "NONE"},
                               {.name = root->name, .type = ElementType::u8, .shape = bytes, .bounds = {bytes[0]}});
        result.inputs.push_back(root);
        roots_[root].is_input = true;
        set_value(root, result.graph.inputs.back().value);
    }
    Root& found = roots_.at(root);
    if (found.is_input) {
        const auto [first, end] = reach_of(view);
        buffers_.open(root, first, end);
    }
    return found;
}

void Builder::set_value(const ggml_tensor* root, ValueId value) {
    roots_[root].value = value;
    owners_[value] = root;
}

ValueId Builder::read(const ggml_tensor* tensor, const TensorView& view) {
    const Root& root = open(tensor, view);
    const bool is_as_made = !root.is_input && is_whole(view, root_of(tensor)) && shape(root.value) == view.sizes;
    return is_as_made ? root.value : alias(root.value, view);
}

ValueId Builder::alias(ValueId value, const TensorView& view) {
    const Shape key =
        joined({{GGML_OP_VIEW, static_cast<std::int64_t>(value), static_cast<std::int64_t>(view.type), view.offset},
                view.sizes,
                view.strides});
    return once(key, [&] {
        const ValueId seen = result.graph.values.size();
        // A view has no contract of its own, so it must not round what its source kept.
        result.graph.add({.name = name_,
                          .type = "VIEW",
                          .operation = std::make_shared<Alias>(view),
                          .inputs = {value},
                          .stated = {.store = Precision::f32}},
                         {{view.type, view.sizes}});
        if (owners_.contains(value)) owners_[seen] = owners_.at(value);
        return seen;
    });
}

ValueId Builder::reshaped(ValueId value, const Shape& shape) {
    return alias(value, TensorView::dense(type(value), shape));
}

std::shared_ptr<const Weights> Builder::packed(const ggml_tensor* tensor) const {
    return weights_.contains(tensor) ? weights_.at(tensor) : nullptr;
}

// Unlike add_inferred, this marks no node as constant: the device fills a large tensor sooner than the host uploads it.
ValueId Builder::add(OperationPtr operation, std::vector<ValueId> inputs, Precision store) {
    Node node{.name = name_,
              .type = host().op_desc(node_),
              .operation = std::move(operation),
              .inputs = std::move(inputs),
              .stated = stated_by(node_, store),
              .origins = {name_}};
    const Values known = gather_inputs(node, result.graph.values);
    Values outputs;
    for (Shape& shape : node.operation->output_shapes(known))
        outputs.push_back({node.operation->output_type(outputs.size(), known), std::move(shape)});
    const ValueId first = result.graph.values.size();
    for (const ValueId input : node.inputs) {
        if (owners_.contains(input)) roots_.at(owners_.at(input)).readers.push_back(first);
    }
    result.graph.add(std::move(node), outputs);
    return first;
}

ValueId Builder::compute(const std::vector<ValueId>& inputs, const std::function<void(Expression&)>& make,
                         Precision store) {
    Expression terms;
    for (int i = 0; i < std::ssize(inputs); ++i) terms.operand(i, storage_type(type(inputs[i])));
    make(terms);
    return add(std::make_shared<Elementwise>(std::move(terms)), inputs, store);
}

ValueId Builder::constant(const TensorRef& tensor) {
    return result.graph.add_constant({.name = name_, .type = "NONE"}, tensor);
}

ValueId Builder::integers(const Shape& list) {
    return once(joined({{GGML_OP_NONE}, list}),
                [&] { return constant(TensorRef::from_integers(ElementType::i32, {std::ssize(list)}, list)); });
}

ValueId Builder::once(const Shape& key, const std::function<ValueId()>& make) {
    const auto found = made_.find(key);
    return found != made_.end() ? found->second : made_.emplace(key, make()).first->second;
}

void Builder::define(ValueId value) {
    const ggml_tensor* root = root_of(node_);
    const TensorView view = view_of(node_);
    if (root == node_ && is_permuted(root)) value = alias(value, in_memory_order(view));
    if (root == node_ || (is_whole(view, root) && !open(node_, view).is_input)) return set_value(root, value);
    store(node_, std::make_shared<Store>(view), {value});
}

void Builder::store(const ggml_tensor* target, std::shared_ptr<const Store> operation, std::vector<ValueId> inputs) {
    Root& root = open(target, view_of(target));
    inputs.insert(inputs.begin(), root.value);
    std::vector<const ggml_tensor*> overlapped;
    for (const ggml_tensor* tensor : result.inputs) {
        if (!root.is_input || tensor == root_of(target) || !overlap(tensor, root_of(target))) continue;
        overlapped.push_back(tensor);
        const Root& other = roots_.at(tensor);
        inputs.push_back(other.value);
        inputs.insert(inputs.end(), other.readers.begin(), other.readers.end());
    }
    inputs.insert(inputs.end(), root.readers.begin(), root.readers.end());
    set_value(root_of(target), add(std::move(operation), std::move(inputs)));
    // A new value that waits for the write, so that no pass takes a later read for an earlier one.
    for (const ggml_tensor* tensor : overlapped) {
        const ValueId bytes = roots_.at(tensor).value;
        const auto whole = std::make_shared<Alias>(TensorView::dense(type(bytes), shape(bytes)));
        set_value(tensor, add(whole, {bytes, root.value}, Precision::f32));
    }
    root.readers.clear();
}

}  // namespace keel::ggml
