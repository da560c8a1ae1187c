#include "ops/einsum/einsum.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

/// One label for each axis: a letter, or for the axes of an ellipsis, -1 for its last, -2 for the one before, and so
/// on.
using Labels = Shape;
constexpr std::string_view ellipsis = "...";

bool has(const Labels& labels, std::int64_t label) {
    return std::ranges::count(labels, label) != 0;
}

template <typename Test>
Labels only(Labels labels, const Test& test) {
    std::erase_if(labels, [&](std::int64_t label) { return !test(label); });
    return labels;
}

struct Subscript {
    explicit Subscript(std::string text) : letters(std::move(text)), ellipsis_place(letters.find(ellipsis)) {
        if (has_ellipsis()) letters.erase(ellipsis_place, ellipsis.size());
        const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
        if (!std::ranges::all_of(letters, is_letter))
            refuse("'{}' in its equation is not made of letters and one ellipsis", letters);
    }

    bool has_ellipsis() const { return ellipsis_place != std::string::npos; }

    Labels labels(std::int64_t unnamed_axes) const {
        Labels all(letters.begin(), letters.end());
        for (std::int64_t back = 1; has_ellipsis() && back <= unnamed_axes; ++back)
            all.insert(all.begin() + static_cast<std::ptrdiff_t>(ellipsis_place), -back);
        return all;
    }

    std::string letters;
    std::size_t ellipsis_place;
};

struct Operand {
    TensorRef tensor;
    Labels labels;

    /// The view with these axes. A label that repeats walks a diagonal, and one of size 1 broadcasts to `sizes`.
    Operand arranged(const Labels& wanted, const std::map<std::int64_t, std::int64_t>& sizes) const {
        TensorView view{tensor.view.type, {}, Shape(wanted.size()), tensor.view.offset};
        for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
            view.sizes.push_back(sizes.at(wanted[axis]));
            for (std::size_t own = 0; own < labels.size(); ++own) {
                if (labels[own] == wanted[axis] && tensor.view.sizes[own] != 1)
                    view.strides[axis] += tensor.view.strides[own];
            }
        }
        return {tensor.viewed(view), wanted};
    }
};

/// An equation, given the shapes of its operands.
struct Contraction {
    std::vector<Labels> inputs;
    Labels output;
    std::map<std::int64_t, std::int64_t> sizes;

    Shape shape_of(const Labels& labels) const {
        Shape shape;
        for (const std::int64_t label : labels) shape.push_back(sizes.at(label));
        return shape;
    }

    /// Sums over the axes that are not needed, and leaves each other label once.
    Operand summed(Lowering& lowering, const Operand& operand, const Labels& needed) const {
        std::set<std::int64_t> seen;
        Labels kept;
        Labels dropped;
        for (const std::int64_t label : operand.labels) {
            if (seen.insert(label).second) (has(needed, label) ? kept : dropped).push_back(label);
        }
        Operand whole = operand.arranged(joined({kept, dropped}), sizes);
        if (dropped.empty()) return whole;
        const TensorRef sums = lowering.allocate(storage_type(whole.tensor.view.type), shape_of(kept));
        lowering.emit({.params = ReduceParams{}}, {whole.tensor}, sums);
        return {sums, kept};
    }

    Operand multiplied(Lowering& lowering, Operand left, Operand right, const Labels& needed) const {
        left = summed(lowering, left, joined({needed, right.labels}));
        right = summed(lowering, right, joined({needed, left.labels}));
        const Labels shared = only(left.labels, [&](auto label) { return has(right.labels, label); });
        const Labels batch = only(shared, [&](auto label) { return has(needed, label); });
        const Labels depth = only(shared, [&](auto label) { return !has(needed, label); });
        const Labels rows = only(left.labels, [&](auto label) { return !has(shared, label); });
        const Labels columns = only(right.labels, [&](auto label) { return !has(shared, label); });
        const Labels labels = joined({batch, rows, columns});
        if (depth.empty()) {
            return {compute(lowering, ScalarOp::multiply, left.arranged(labels, sizes).tensor,
                            right.arranged(labels, sizes).tensor),
                    labels};
        }

        const auto matrices = [&](const Operand& operand, const Labels& down, const Labels& across) {
            return lowering.reshape(
                operand.arranged(joined({batch, down, across}), sizes).tensor,
                joined({shape_of(batch), {element_count(shape_of(down)), element_count(shape_of(across))}}));
        };
        const std::vector<TensorRef> factors = {matrices(left, rows, depth), matrices(right, depth, columns)};
        Operand product{lowering.allocate(storage_type(left.tensor.view.type), shape_of(labels)), labels};
        lowering.emit({.params = GemmParams{{.left_is_constant = left.tensor.is_constant(),
                                             .right_is_constant = right.tensor.is_constant()}}},
                      factors, matrices(product, rows, columns));
        return product;
    }
};

class Einsum : public Operation {
public:
    Einsum(std::string equation, std::size_t operands) {
        std::erase(equation, ' ');
        const std::size_t arrow = equation.find("->");
        for (std::size_t start = 0, end = std::min(arrow, equation.size()); start <= end;) {
            const std::size_t comma = std::min(equation.find(',', start), end);
            inputs_.emplace_back(equation.substr(start, comma - start));
            start = comma + 1;
        }
        if (inputs_.size() != operands)
            refuse("its equation '{}' has {} operands, and it has {} inputs", equation, inputs_.size(), operands);

        std::map<char, int> uses;
        for (const Subscript& input : inputs_) {
            for (const char letter : input.letters) ++uses[letter];
        }
        std::string unpaired(ellipsis);
        for (const auto& [letter, count] : uses) unpaired.append(count == 1 ? 1 : 0, letter);
        output_ = Subscript(arrow == std::string::npos ? unpaired : equation.substr(arrow + 2));
        for (const char letter : output_.letters) {
            if (uses.erase(letter) == 0)
                refuse("in its equation '{}', the output's {} repeats or is in no operand", equation, letter);
        }
    }

    bool sums_products() const override { return inputs_.size() > 1; }
    bool rounds_output() const override { return sums_products(); }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const Contraction contraction = bind(inputs);
        return {contraction.shape_of(contraction.output)};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const Contraction contraction = bind(inputs);
        Operand total{inputs[0].tensor, contraction.inputs[0]};
        for (std::size_t next = 1; next < inputs.size(); ++next) {
            Labels needed = contraction.output;
            for (std::size_t later = next + 1; later < inputs.size(); ++later)
                needed = joined({needed, contraction.inputs[later]});
            total = contraction.multiplied(lowering, total, {inputs[next].tensor, contraction.inputs[next]}, needed);
        }
        outputs[0].tensor = contraction.summed(lowering, total, contraction.output)
                                .arranged(contraction.output, contraction.sizes)
                                .tensor;
    }

private:
    Contraction bind(const Values& inputs) const {
        Contraction contraction;
        std::int64_t most_unnamed = 0;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const Shape& shape = inputs[i].shape();
            const std::int64_t unnamed = std::ssize(shape) - std::ssize(inputs_[i].letters);
            const Labels& labels = contraction.inputs.emplace_back(inputs_[i].labels(unnamed));
            if (labels.size() != shape.size())
                refuse("'{}' in its equation does not fit shape {}", inputs_[i].letters, shape_text(shape));
            most_unnamed = std::max(most_unnamed, unnamed);
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                std::int64_t& size = contraction.sizes.try_emplace(labels[axis], 1).first->second;
                if (size != 1 && shape[axis] != 1 && !common_size(size, shape[axis]))
                    refuse("its equation pairs axes of sizes {} and {}", size, shape[axis]);
                size = broadcast_shapes({size}, {shape[axis]})[0];
            }
        }
        contraction.output = output_.labels(most_unnamed);
        return contraction;
    }

    std::vector<Subscript> inputs_;
    Subscript output_{""};
};

}  // namespace

OperationPtr make_einsum(std::string equation, std::size_t operands) {
    return std::make_shared<Einsum>(std::move(equation), operands);
}

}  // namespace keel
