// Quantised models in their three forms: QuantizeLinear with DequantizeLinear, the dynamic ops, and the QLinear ops.
// An op on scaled codes is its float op between those two. The pass `integers` then finds the products of codes.
#include <algorithm>
#include <numeric>

#include "base/elements.hpp"
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/convolution/convolution.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/quantised/integer_product.hpp"
#include "ops/quantised/quantisers.hpp"
#include "ops/softmax/softmax.hpp"
#include "ops/steps.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;
using enum ElementType;

/// Gives a scale or a zero point the shape in which it broadcasts to its codes.
using Placing = std::function<ValueId(ValueId)>;

bool is_one_number(const Call& call, ValueId value) {
    return std::ranges::all_of(call.shape(value), [](std::int64_t size) { return size == 1; });
}

ValueId as_scalar(Call& call, ValueId value) {
    return call.rank(value) == 0 ? value : reshape(call, value, {});
}

Placing per_tensor(Call& call) {
    return [&call](ValueId value) { return as_scalar(call, value); };
}

/// One number, or a vector along an axis of `codes`.
Placing per_axis(Call& call, ValueId codes, std::int64_t axis) {
    return [&call, codes, axis](ValueId value) {
        if (is_one_number(call, value)) return as_scalar(call, value);
        const Shape shape = call.shape(codes);
        const std::size_t along = normalise_axis(axis, shape.size());
        if (!shapes_agree(call.shape(value), {shape[along]}))
            refuse("a scale or a zero point has shape {}, for axis {} of {}", shape_text(call.shape(value)), axis,
                   shape_text(shape));
        Shape pattern(shape.size() - along, 1);
        pattern[0] = -1;
        return reshape(call, value, pattern);
    };
}

/// The same for the rows or the columns of a matmul's operand, where each matrix of a batch may have its own.
Placing per_line(Call& call, ValueId codes, std::int64_t axis) {
    return [&call, codes, axis](ValueId value) {
        if (is_one_number(call, value) || call.rank(value) == 1) return per_axis(call, codes, axis)(value);
        const Shape shape = call.shape(value);
        if (!shapes_agree(broadcast_shapes(shape, call.shape(codes)), call.shape(codes)) ||
            !common_size(shape[shape.size() - (axis == -1 ? 2 : 1)], 1))
            refuse("a scale or a zero point has shape {}, for an operand of {}", shape_text(shape),
                   shape_text(call.shape(codes)));
        return value;
    };
}

void require_blocks(Call& call, ValueId value, Shape shape, std::size_t axis, std::int64_t block) {
    if (shape[axis] != dynamic_dim) shape[axis] = ceil_div(shape[axis], block);
    if (!shapes_agree(call.shape(value), shape))
        refuse("a scale or a zero point has shape {}, and blocks of {} need {}", shape_text(call.shape(value)), block,
               shape_text(shape));
}

/// Each element `times` over along an axis, up to `length`.
ValueId repeated(Call& call, ValueId value, std::int64_t axis, ValueId length, std::int64_t times) {
    return gather(call, value, apply(call, floor_divide, count_up_to(call, length), static_cast<double>(times)), axis);
}

std::int64_t block_size(Call& call) {
    const std::int64_t block = call.integer("block_size", 0);
    if (block < 0 || block > std::numeric_limits<std::int32_t>::max()) refuse("attribute block_size is {}", block);
    return block;
}

/// By the attributes of QuantizeLinear and DequantizeLinear.
Placing as_stated(Call& call, ValueId codes) {
    const std::int64_t axis = call.integer("axis", 1);
    const std::int64_t block = block_size(call);
    if (block == 0) return per_axis(call, codes, axis);
    return [&call, codes, axis, block](ValueId value) {
        if (is_one_number(call, value) && call.rank(value) != call.rank(codes)) return as_scalar(call, value);
        require_blocks(call, value, call.shape(codes), normalise_axis(axis, call.rank(codes)), block);
        return repeated(call, value, axis, size_of(call, codes, axis), block);
    };
}

ValueId scale_input(Call& call, std::size_t input) {
    const ValueId scale = call.packed_input(input);
    if (const ElementType type = call.type(scale); (!is_float(type) && type != f8e8m0 && type != i32) || type == f64)
        refuse("input {} is {}, which is no type of a scale", input, to_string(type));
    return cast(call, scale, f32);
}

ValueId codes_input(Call& call, std::size_t input) {
    const ValueId codes = call.input(input);
    if (!holds_codes(call.type(codes)))
        refuse("input {} is {}, and must be u8 or i8", input, to_string(call.type(codes)));
    return codes;
}

/// In the type of the codes.
ValueId zero_input(Call& call, std::size_t input, ValueId codes, const Placing& place) {
    return call.has_input(input) ? place(call.input_like(input, codes)) : number_like(call, codes, 0);
}

/// As separate nodes, which is how the passes know weights. The result is f32.
ValueId dequantised(Call& call, ValueId codes, std::size_t scale, std::size_t zero, const Placing& place) {
    ValueId value = cast(call, codes, f32);
    if (call.has_input(zero)) {
        const ValueId zeros = cast(call, call.input_like(zero, codes), f32);
        const ValueId placed = place(zeros);
        const auto is_zero = [](float each) { return each == 0; };
        if (!call.is_constant(zeros) || !std::ranges::all_of(call.folded(zeros).floats(), is_zero))
            value = apply(call, subtract, {value, placed});
    }
    return apply(call, multiply, {value, place(scale_input(call, scale))});
}

/// The input `first`, with the one scale and the one zero point that follow it.
ValueId dequantised(Call& call, std::size_t first) {
    return dequantised(call, codes_input(call, first), first + 1, first + 2, per_tensor(call));
}

ValueId quantised(Call& call, ValueId value, ValueId scale, ValueId zero, ElementType codes) {
    return call.add(call.shared<Quantise>(codes, call.type(zero)), {value, scale, zero});
}

/// With the one scale at input `scale`, and the zero point after it. Without that, the codes have the type of `like`.
ValueId quantised(Call& call, ValueId value, std::size_t scale, ValueId like) {
    const ValueId zero =
        call.has_input(scale + 1) ? as_scalar(call, codes_input(call, scale + 1)) : number_like(call, like, 0);
    return quantised(call, value, as_scalar(call, scale_input(call, scale)), zero, call.type(zero));
}

ValueId quantize_linear(Call& call) {
    ValueId value = call.number_input(0);
    if (call.type(value) == f64) refuse("input 0 is f64");
    const std::int64_t stated = call.integer("output_dtype", 0);
    const ElementType type = stated != 0         ? element_type(stated)
                             : call.has_input(2) ? call.type(call.packed_input(2))
                                                 : u8;
    if (!holds_codes(type) && type != u16 && type != i16)
        refuse("Keel computes codes of 8 and 16 bits, and takes {} only as weights", to_string(type));
    // It is for 8-bit floats.
    call.ignore("saturate");
    const Placing place = as_stated(call, value);
    const ValueId zero = call.has_input(2) ? place(call.typed_input(2, type)) : number(call, type, 0);
    ValueId scale = place(scale_input(call, 1));
    if (!is_float(call.type(value))) value = cast(call, value, f32);
    if (const std::int64_t code = call.integer("precision", 0); code != 0 && element_type(code) != f32) {
        const ElementType narrow = element_type(code);
        if (narrow != f16 && narrow != bf16) refuse("attribute precision is {}", to_string(narrow));
        const auto rounded = [&](ValueId wide) { return cast(call, cast(call, wide, narrow), f32); };
        value = rounded(apply(call, divide, {rounded(value), rounded(scale)}));
        scale = number(call, f32, 1);
    }
    return quantised(call, value, scale, zero, type);
}

ValueId dequantize_linear(Call& call) {
    const ValueId codes = call.packed_input(0);
    if (const ElementType type = call.type(codes); type == boolean || (bit_width(type) > 8 && !is_integer(type)))
        refuse("input 0 is {}, which is no type of a code", to_string(type));
    const std::int64_t stated = call.integer("output_dtype", 0);
    const ElementType type = stated != 0 ? element_type(stated) : call.type(call.packed_input(1));
    if (type != f32 && type != f16 && type != bf16) refuse("its output would be {}", to_string(type));

    const Placing place = as_stated(call, codes);
    const std::int64_t block = block_size(call);
    if (block == 0 || !call.is_constant(codes) || is_one_number(call, call.packed_input(1)))
        return cast(call, dequantised(call, codes, 1, 2, place), type);
    const Shape shape = call.shape(codes);
    const std::size_t axis = normalise_axis(call.integer("axis", 1), shape.size());

    // With an axis for the groups, the weights stay packed. A short last block makes all groups shorter.
    const std::int64_t group = std::gcd(block, shape[axis]);
    const auto along = static_cast<std::int64_t>(axis);
    const auto per_block = [&](ValueId value) {
        require_blocks(call, value, shape, axis, block);
        if (group != block) value = repeated(call, value, along, index(call, shape[axis] / group), block / group);
        return unsqueeze(call, value, {along + 1});
    };
    const Shape blocks = joined(
        {sizes_between(shape, 0, axis), {shape[axis] / group, group}, sizes_between(shape, axis + 1, shape.size())});
    const ValueId values = dequantised(call, reshape_to(call, codes, list(call, blocks)), 1, 2, per_block);
    return cast(call, reshape_to(call, values, list(call, shape)), type);
}

/// The codes, the scale and the zero point.
ValueIds quantised_dynamically(Call& call) {
    const ValueId value = call.typed_input(0, f32);
    const ValueIds range = call.add(call.shared<CodeRange>(), {value}, 2);
    return {quantised(call, value, range[0], range[1], u8), range[0], cast(call, range[1], u8)};
}

ValueId matmul_integer(Call& call) {
    const ValueId left = codes_input(call, 0);
    ValueId right = codes_input(call, 1);
    const bool is_vector = call.rank(right) == 1;
    if (is_vector) right = unsqueeze(call, right, {1});
    const ValueId left_zero = zero_input(call, 2, left, per_line(call, left, -2));
    const ValueId right_zeros = zero_input(call, 3, right, per_line(call, right, -1));
    const bool has_one_zero = call.rank(left_zero) == 0;
    ValueId sums = call.add(std::make_shared<IntegerProduct>(std::make_shared<MatMul>()),
                            {left, has_one_zero ? left_zero : number_like(call, left, 0), right, right_zeros});
    if (!has_one_zero) {
        const ValueId centred = apply(call, subtract, {cast(call, right, i32), cast(call, right_zeros, i32)});
        const ValueId column_sums = reduce(call, Reduction::sum, centred, {-2});
        sums = apply(call, subtract, {sums, apply(call, multiply, {cast(call, left_zero, i32), column_sums})});
    }
    return is_vector ? squeeze(call, sums, {-1}) : sums;
}

ValueId conv_integer(Call& call) {
    const ValueId image = codes_input(call, 0);
    const ValueId filters = codes_input(call, 1);
    const auto product = std::make_shared<IntegerProduct>(std::make_shared<Convolution>(
        window_of_filters(call, filters), ConvolutionForm{.is_grouped = call.integer("group", 1) > 1}));
    const ValueId zeros = zero_input(call, 3, filters, per_axis(call, filters, 0));
    return call.add(product, {image, zero_input(call, 2, image, per_tensor(call)), in_groups(call, filters),
                              call.rank(zeros) == 0 ? zeros : in_groups(call, zeros)});
}

/// Runs `make` on the image with its channels first, where the attribute says that they are last.
ValueId with_channels_first(Call& call, ValueId image, const std::function<ValueId(ValueId)>& make) {
    if (call.node.domain.empty() || !call.flag("channels_last", false)) return make(image);
    const Shape order = channels_first(call.rank(image));
    return transpose(call, make(transpose(call, image, order)), inverse_order(order));
}

/// An i32 bias counts in steps of the product of these two scales.
ValueId bias_of(Call& call, std::size_t input, std::size_t left_scale, std::size_t right_scale) {
    const ValueId step = apply(call, multiply, {scale_input(call, left_scale), scale_input(call, right_scale)});
    return apply(call, multiply, {cast(call, call.typed_input(input, i32), f32), step});
}

ValueId qlinear_conv(Call& call) {
    const ValueId codes = codes_input(call, 3);
    const ValueId filters = dequantised(call, codes, 4, 5, per_axis(call, codes, 0));
    const auto bias = call.has_input(8) ? std::optional(bias_of(call, 8, 1, 4)) : std::nullopt;
    return with_channels_first(call, codes_input(call, 0), [&](ValueId image) {
        const ValueId pixels = dequantised(call, image, 1, 2, per_tensor(call));
        return quantised(call, convolution(call, pixels, filters, bias), 6, image);
    });
}

/// An operand of a matmul, whose scales lie along `axis`.
ValueId matrices(Call& call, std::size_t input, std::size_t scale, std::size_t zero, std::int64_t axis) {
    const ValueId codes = codes_input(call, input);
    return dequantised(call, codes, scale, zero, per_line(call, codes, axis));
}

ValueId qlinear_matmul(Call& call) {
    const ValueId product = matmul(call, matrices(call, 0, 1, 2, -2), matrices(call, 3, 4, 5, -1));
    const Placing place = per_line(call, product, -2);
    const ValueId zero = place(codes_input(call, 7));
    return quantised(call, product, place(scale_input(call, 6)), zero, call.type(zero));
}

ValueId qgemm(Call& call) {
    const bool transposes_right = call.flag("transB", false);
    ValueId sum = matmul(call, dequantised(call, 0), matrices(call, 3, 4, 5, transposes_right ? -2 : -1),
                         call.flag("transA", false), transposes_right);
    if (call.has_input(6)) sum = apply(call, add, {sum, bias_of(call, 6, 1, 4)});
    if (const float alpha = call.real("alpha", 1.0F); alpha != 1) sum = apply(call, multiply, sum, alpha);
    return call.has_input(7) ? quantised(call, sum, 7, call.input(0)) : sum;
}

ValueId with_bias(Call& call, ValueId product, std::size_t input) {
    return call.has_input(input) ? apply(call, add, {product, cast(call, call.float_input(input), f32)}) : product;
}

ValueId dynamic_quantize_matmul(Call& call) {
    const ValueIds left = quantised_dynamically(call);
    const ValueId centred = apply(call, subtract, {cast(call, left[0], f32), cast(call, left[2], f32)});
    return with_bias(call, matmul(call, apply(call, multiply, {centred, left[1]}), matrices(call, 1, 2, 3, -1)), 4);
}

ValueId matmul_integer_to_float(Call& call) {
    const ValueId product = matmul(call, matrices(call, 0, 2, 4, -2), matrices(call, 1, 3, 5, -1));
    return cast(call, with_bias(call, product, 6), call.type(call.float_input(2)));
}

void qattention(Call& call) {
    const ValueId rows = dequantised(call, codes_input(call, 0), 3, 6, per_tensor(call));
    if (call.rank(rows) != 3 || call.rank(call.input(1)) != 2) refuse("its input needs 3 axes, and its weights 2");
    const ValueId all = matmul(call, rows, matrices(call, 1, 4, 7, -1));
    attend_projected(call, cast(call, all, call.type(call.float_input(3))), 5, 8, call.input_count());
}

ValueId qlinear_softmax(Call& call, ValueId logits) {
    constexpr std::int64_t first_opset_with_one_axis = 13;
    const std::size_t axis = normalise_axis(call.integer("axis", -1), call.rank(logits));
    if (call.integer("opset") >= first_opset_with_one_axis)
        return call.add(call.shared<Softmax>(static_cast<std::int64_t>(axis)), {logits});
    const ValueId rows = reshape(call, logits, joined({Shape(axis, 0), {-1}}));
    return reshape_to(call, call.add(call.shared<Softmax>(std::int64_t{-1}), {rows}), shape_of(call, logits));
}

ValueId qlinear_concat(Call& call) {
    constexpr std::size_t first_part = 2;
    constexpr std::size_t inputs_each = 3;
    ValueIds parts;
    for (std::size_t input = first_part; parts.empty() || input < call.input_count(); input += inputs_each)
        parts.push_back(quantised(call, dequantised(call, input), 0, call.input(input)));
    return concat(call, parts, call.integer("axis"));
}

/// An op of one input, which its scale, its zero point and those of the output follow.
Rule unary_rule(ValueId (*make)(Call&, ValueId)) {
    return giving([make](Call& call) { return quantised(call, make(call, dequantised(call, 0)), 3, call.input(0)); });
}

Rule binary_rule(ScalarOp op) {
    return giving([op](Call& call) {
        return quantised(call, apply(call, op, {dequantised(call, 0), dequantised(call, 3)}), 6, call.input(0));
    });
}

}  // namespace

void add_quantised_rules(Rules& rules) {
    for (const std::string domain : {"", "com.microsoft."}) {
        rules[domain + "QuantizeLinear"] = giving(quantize_linear);
        rules[domain + "DequantizeLinear"] = giving(dequantize_linear);
        rules[domain + "QLinearConv"] = giving(qlinear_conv);
    }
    rules["DynamicQuantizeLinear"] = {[](Call& call) {
        const ValueIds outputs = quantised_dynamically(call);
        for (std::size_t i = 0; i < outputs.size(); ++i) call.define(i, outputs[i]);
    }};
    rules["MatMulInteger"] = giving(matmul_integer);
    rules["ConvInteger"] = giving(conv_integer);
    rules["QLinearMatMul"] = giving(qlinear_matmul);

    rules["com.microsoft.DynamicQuantizeMatMul"] = giving(dynamic_quantize_matmul);
    rules["com.microsoft.MatMulIntegerToFloat"] = giving(matmul_integer_to_float);
    rules["com.microsoft.QAttention"] = {qattention};
    rules["com.microsoft.QGemm"] = giving(qgemm);
    rules["com.microsoft.QLinearAdd"] = binary_rule(add);
    rules["com.microsoft.QLinearMul"] = binary_rule(multiply);
    rules["com.microsoft.QLinearConcat"] = giving(qlinear_concat);
    rules["com.microsoft.QLinearSoftmax"] = unary_rule(qlinear_softmax);
    rules["com.microsoft.QLinearSigmoid"] = unary_rule([](Call& call, ValueId x) { return apply(call, sigmoid, {x}); });
    rules["com.microsoft.QLinearLeakyRelu"] =
        unary_rule([](Call& call, ValueId x) { return apply(call, prelu, x, call.real("alpha", 0.01F)); });
    rules["com.microsoft.QLinearAveragePool"] = unary_rule([](Call& call, ValueId x) {
        return with_channels_first(call, x, [&](ValueId image) { return average_pool(call, image, true); });
    });
    rules["com.microsoft.QLinearGlobalAveragePool"] = unary_rule([](Call& call, ValueId x) {
        return with_channels_first(
            call, x, [&](ValueId image) { return reduce(call, Reduction::mean, image, axes_from(call, image, 2)); });
    });
    rules["com.microsoft.QLinearWhere"] = giving([](Call& call) {
        const ValueId chosen = apply(call, select, {call.boolean_input(0), dequantised(call, 1), dequantised(call, 4)});
        return quantised(call, chosen, 7, call.input(1));
    });
}

}  // namespace keel::onnx
