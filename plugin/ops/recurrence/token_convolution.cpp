// It needs no kernel: each tap is a product of two views, in one element-wise expression with the epilogue.
#include "ops/recurrence/token_convolution.hpp"

#include <utility>

#include "ops/alias/aliases.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

// Each takes 80 of the 1024 bytes that OpenCL promises for a kernel's arguments, beside 160 for the output.
constexpr std::size_t most_operands = 10;

// From this many tokens on, it pays to transpose the weights once, so that they are read as vectors.
constexpr std::int64_t many_tokens = 4;

/// A sum of products, which is computed so far whenever it has no room for more operands.
struct Sum {
    Lowering& lowering;
    Expression terms;
    std::vector<TensorRef> operands;

    int last() const { return static_cast<int>(terms.terms.size()) - 1; }

    int operand(const TensorRef& tensor) {
        operands.push_back(tensor);
        return terms.operand(static_cast<int>(operands.size()) - 1, storage_type(tensor.view.type));
    }

    void make_room(std::size_t count) {
        if (operands.size() + count <= most_operands) return;
        operand(compute(lowering, std::exchange(terms, {}), std::exchange(operands, {})));
    }

    void add_product(const TensorRef& first, const TensorRef& second) {
        make_room(2);
        const int before = last();
        const int product = terms.apply(ScalarOp::multiply, {operand(first), operand(second)});
        if (before >= 0) terms.apply(ScalarOp::add, {before, product});
    }

    void append(const Expression& epilogue, const std::vector<TensorRef>& its_operands) {
        make_room(its_operands.size());
        const int result = last();
        std::vector<int> moved;
        for (Term term : epilogue.terms) {
            if (term.op == ScalarOp::operand) term.integer += std::ssize(operands);
            for (int& argument : term.arguments) argument = moved[argument];
            moved.push_back(term.op == ScalarOp::result ? result : terms.add(std::move(term)));
        }
        operands.insert(operands.end(), its_operands.begin(), its_operands.end());
    }
};

}  // namespace

std::vector<Shape> TokenConvolution::output_shapes(const Values& inputs) const {
    Shape shape = inputs[0].shape();
    shape[shape.size() - 2] -= inputs[1].shape()[0] - 1;
    return {broadcast_with_operands(shape, inputs)};
}

void TokenConvolution::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const TensorRef& x = inputs[0].tensor;
    const std::int64_t taps = inputs[1].shape()[0];
    const std::int64_t tokens = x.view.inner_size(1) - taps + 1;
    TensorRef weights = inputs[1].tensor;
    if (weights.view.inner_stride() != 1 && x.view.block_count(2) * tokens >= many_tokens)
        weights = dense_copy(lowering, weights);

    Sum sum{lowering};
    for (std::int64_t tap = 0; tap < taps; ++tap) {
        sum.add_product(x.viewed(x.view.sliced(x.view.rank() - 2, tap, tokens)),
                        weights.viewed(weights.view.sliced(0, tap, 1)));
    }
    std::vector<TensorRef> operands;
    append_operands(operands, inputs, outputs[0].shape());
    sum.append(expression, operands);
    outputs[0].tensor = compute(lowering, sum.terms, sum.operands);
}

}  // namespace keel
