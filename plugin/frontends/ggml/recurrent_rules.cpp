// State-space scans and their convolution, gated delta nets, RWKV and gated linear attention.
#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "frontends/ggml/rules.hpp"
#include "ops/recurrence/recurrence.hpp"
#include "ops/recurrence/token_convolution.hpp"

namespace keel::ggml {
namespace {

using Form = RecurrenceForm;

/// One axis as two, of which the outer has this size.
TensorView split(const TensorView& view, std::size_t axis, std::int64_t outer) {
    TensorView parts = view.with_new_axis(axis);
    parts.sizes[axis] = outer;
    parts.sizes[axis + 1] /= outer;
    parts.strides[axis] = view.strides[axis] * parts.sizes[axis + 1];
    return parts;
}

/// A function of each element of a tensor, in f32 whatever the hint, since it compounds over the tokens.
ValueId mapped(Builder& builder, const ggml_tensor* tensor, ScalarOp function, const Shape& shape) {
    const auto apply = [&](Expression& terms) { terms.apply(function, {0}); };
    return builder.reshaped(builder.compute({builder.read(tensor)}, apply, Precision::f32), shape);
}

void define_recurrence(Builder& builder, const RecurrenceParams& params, const std::vector<ValueId>& inputs) {
    builder.define(builder.add(std::make_shared<Recurrence>(params), inputs, Precision::f32));
}

void translate_token_convolution(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* x = node->src[0];
    const ggml_tensor* weights = node->src[1];
    const TensorView taps = view_of(weights).without_axis(0).without_axis(0).with_last_axes_swapped();
    builder.define(builder.add(std::make_shared<TokenConvolution>(),
                               {builder.read(x, view_of(x).with_last_axes_swapped()), builder.read(weights, taps)}));
}

/// The sources are the states, x, dt, A, B, C and the slots.
void translate_scan(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* x = node->src[1];
    const std::int64_t groups = node->src[4]->ne[1];
    // Each head of Mamba-1 is one row. Those of a group become the rows of one head, so that they fill vectors.
    const bool has_lone_rows = x->ne[0] == 1;
    const auto by_group = [&](const TensorView& view, std::size_t axis) {
        const TensorView parts = split(view, axis, groups);
        return has_lone_rows ? parts.without_axis(axis + 2).with_new_axis(axis + 1) : parts;
    };
    const auto shared = [&](const ggml_tensor* tensor) {
        return builder.read(tensor, view_of(tensor).with_new_axis(3));
    };
    const Shape rates = by_group(TensorView::dense(ElementType::f32, {x->ne[3], x->ne[2], x->ne[1], 1}), 2).sizes;
    const TensorView exponents = view_of(node->src[3]).without_axis(0).with_new_axis(2);
    const TensorView slots = view_of(node->src[6]).without_axis(0).without_axis(0).without_axis(0);
    // An older ggml has no such parameter, and gives the last state alone.
    const int snapshots = std::max(node->op_params[0], 1);
    define_recurrence(builder, {.form = Form::state_space, .snapshots = snapshots, .has_slots = true},
                      {shared(node->src[5]), shared(node->src[4]), builder.read(x, by_group(view_of(x), 2)),
                       builder.read(node->src[3], by_group(exponents, 1)),
                       builder.read(node->src[0], by_group(view_of(node->src[0]), 1)),
                       mapped(builder, node->src[2], ScalarOp::softplus, rates), builder.read(node->src[6], slots)});
}

/// The sources are q, k, v, the logarithm of the decay, beta and the states. The heads take those of q and k in turn.
void translate_delta(Builder& builder, const ggml_tensor* node) {
    const ggml_tensor* values = node->src[2];
    const std::int64_t turns = values->ne[1] / node->src[0]->ne[1];
    const auto shared = [&](const ggml_tensor* tensor) {
        return builder.read(tensor, view_of(tensor).with_new_axis(2));
    };
    const auto own = [&](const ggml_tensor* tensor, std::size_t axis) {
        return builder.read(tensor, split(view_of(tensor), axis, turns));
    };
    const RecurrenceParams params = {.form = Form::delta,
                                     .scale = 1 / std::sqrt(static_cast<float>(values->ne[0])),
                                     .snapshots = node->op_params[0]};
    define_recurrence(builder, params,
                      {shared(node->src[0]), shared(node->src[1]), own(values, 2),
                       mapped(builder, node->src[3], ScalarOp::exp, split(view_of(node->src[3]), 2, turns).sizes),
                       own(node->src[5], 1), own(node->src[4], 2)});
}

/// The sources of RWKV and of gated linear attention, which are dense. Their tokens are those of all sequences in turn.
class DenseSources {
public:
    DenseSources(Builder& builder, const ggml_tensor* node, std::size_t states)
        : builder_(builder), node_(node), states_(node->src[states]) {}

    ValueId tokens(std::size_t source) const {
        return read(node_->src[source], {sequences(), node_->src[0]->ne[2] / sequences(), 1, heads(), size()});
    }
    ValueId constants(std::size_t source) const { return read(node_->src[source], {1, 1, 1, heads(), size()}); }

    ValueId states(bool are_transposed) const {
        const TensorView view = dense(states_, {sequences(), 1, heads(), size(), size()});
        return builder_.read(states_, are_transposed ? view.with_last_axes_swapped() : view);
    }

private:
    std::int64_t size() const { return node_->src[0]->ne[0]; }
    std::int64_t heads() const { return node_->src[0]->ne[1]; }
    std::int64_t sequences() const { return states_->ne[1]; }

    static TensorView dense(const ggml_tensor* tensor, const Shape& shape) {
        // Not a reason to decline: llama.cpp places the bonus of RWKV 6 by a trial node with more heads than that has.
        if (const std::int64_t count = element_count(shape_of(tensor)); count < element_count(shape))
            refuse("a source has {} elements, and its heads need {}", count, element_count(shape));
        TensorView view = TensorView::dense(ElementType::f32, shape);
        view.offset = view_of(tensor).offset;
        return view;
    }
    ValueId read(const ggml_tensor* tensor, const Shape& shape) const {
        return builder_.read(tensor, dense(tensor, shape));
    }

    Builder& builder_;
    const ggml_tensor* node_;
    const ggml_tensor* states_;
};

/// The sources are k, v, r, the bonus, the decay and the states.
void translate_rwkv6(Builder& builder, const ggml_tensor* node) {
    const DenseSources in(builder, node, 5);
    define_recurrence(builder, {.form = Form::rwkv6, .transposes_states = true},
                      {in.tokens(2), in.tokens(0), in.tokens(1), in.tokens(4), in.states(true), in.constants(3)});
}

/// The sources are r, the decay, k, v, a, b and the states.
void translate_rwkv7(Builder& builder, const ggml_tensor* node) {
    const DenseSources in(builder, node, 6);
    define_recurrence(
        builder, {.form = Form::rwkv7},
        {in.tokens(0), in.tokens(2), in.tokens(3), in.tokens(1), in.states(false), in.tokens(4), in.tokens(5)});
}

/// The sources are k, v, q, the decay and the states.
void translate_gated(Builder& builder, const ggml_tensor* node) {
    const DenseSources in(builder, node, 4);
    define_recurrence(builder, {.scale = real_parameter(node, 0), .transposes_states = true},
                      {in.tokens(2), in.tokens(0), in.tokens(1), in.tokens(3), in.states(true)});
}

/// Whether the first `count` sources are there, in f32, and not empty.
bool has_f32_sources(const ggml_tensor* node, std::size_t count) {
    return node->type == GGML_TYPE_F32 &&
           std::ranges::all_of(std::span(node->src).first(count), [](const auto* source) {
               return source != nullptr && source->type == GGML_TYPE_F32 && element_count(shape_of(source)) != 0;
           });
}

bool accepts_token_convolution(const ggml_tensor* node) {
    return has_only_floats(node) && node->src[1]->ne[0] > 0;
}

bool accepts_scan(const ggml_tensor* node) {
    return has_f32_sources(node, 6) && node->src[0]->ne[0] <= longest_state_row && node->op_params[0] >= 0 &&
           node->src[1]->ne[1] % node->src[4]->ne[1] == 0;
}

bool accepts_delta(const ggml_tensor* node) {
    if (!has_f32_sources(node, 6) || node->op_params[0] < 1) return false;
    const Shape keys = shape_of(node->src[1]);
    const Shape values = shape_of(node->src[2]);
    const auto is_for_each_head = [&](const ggml_tensor* tensor) {
        return std::equal(values.begin(), values.end() - 1, shape_of(tensor).begin());
    };
    return shape_of(node->src[0]) == keys && (keys[0] == values[0] || keys[0] == 1) && keys[1] == values[1] &&
           values[2] % keys[2] == 0 && keys[3] == values[3] && keys[3] <= longest_state_row &&
           is_for_each_head(node->src[3]) && is_for_each_head(node->src[4]);
}

/// The states are the last source.
template <std::size_t Sources>
bool accepts_dense(const ggml_tensor* node) {
    if (!has_f32_sources(node, Sources)) return false;
    const ggml_tensor* first = node->src[0];
    const auto is_dense = [](const ggml_tensor* source) { return view_of(source).is_dense(); };
    return std::ranges::all_of(std::span(node->src).first(Sources), is_dense) && first->ne[0] <= longest_state_row &&
           first->ne[2] % node->src[Sources - 1]->ne[1] == 0;
}

}  // namespace

void add_recurrent_rules(std::vector<Rule>& rules) {
    constexpr std::string_view states = "f32, with heads of up to 1024 that share their keys evenly";
    rules.insert(rules.end(),
                 {
                     KEEL_GGML_RULE(SSM_CONV, 2, 0, accepts_token_convolution, translate_token_convolution),
                     KEEL_GGML_RULE(SSM_SCAN, 7, 1, accepts_scan, translate_scan, states),
                     KEEL_GGML_RULE(GATED_DELTA_NET, 6, 1, accepts_delta, translate_delta, states),
                     KEEL_GGML_RULE(RWKV_WKV6, 6, 0, accepts_dense<6>, translate_rwkv6, states),
                     KEEL_GGML_RULE(RWKV_WKV7, 7, 0, accepts_dense<7>, translate_rwkv7, states),
                     KEEL_GGML_RULE(GATED_LINEAR_ATTN, 5, 1, accepts_dense<5>, translate_gated, states),
                 });
}

}  // namespace keel::ggml
