// Weights that are quantised in blocks. Each rule writes the decompression chain that the passes keep packed.
#include <array>

#include "base/elements.hpp"
#include "base/limits.hpp"
#include "frontends/onnx/heads.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/pad/pad.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;
using enum ElementType;

ElementType code_type(std::int64_t bits) {
    if (bits != 2 && bits != 4 && bits != 8) refuse("bits is {}, and Keel takes 2, 4 and 8", bits);
    return bits == 2 ? u2 : bits == 4 ? u4 : u8;
}

/// A constant's bytes where they lie, as elements of another type and shape.
TensorRef reinterpreted(Call& call, ValueId value, ElementType type, const Shape& shape) {
    const TensorRef stored = call.folded(value);
    const TensorView& view = stored.view;
    limits::check_shape(shape);
    if (!view.is_dense() || bit_width(view.type) != bit_width(call.type(value)) ||
        view.count() != ceil_div(element_count(shape) * bit_width(type), bit_width(view.type)))
        refuse("a constant of shape {} does not hold {} codes of shape {}", shape_text(view.sizes), to_string(type),
               shape_text(shape));
    TensorRef codes = stored.viewed(TensorView::dense(type, shape));
    codes.view.offset = view.offset * bit_width(view.type) / bit_width(type);
    return codes;
}

/// Zero points of this shape, from bytes in which each row starts on a whole one.
ValueId unpacked_zeros(Call& call, ValueId bytes, ElementType type, const Shape& shape) {
    Shape padded = shape;
    padded.back() = round_up(shape.back(), 8 / bit_width(type));
    const TensorRef all = reinterpreted(call, bytes, type, padded);
    const Shape zeros = all.viewed(all.view.sliced(shape.size() - 1, 0, shape.back())).integers();
    return call.constant(TensorRef::from_integers(u8, shape, zeros));
}

ValueId middle_code(Call& call, ElementType type) {
    return number(call, u8, 1 << (bit_width(type) - 1));
}

ValueId decompressed(Call& call, ValueId codes, std::optional<ValueId> zeros, ValueId scales) {
    const ElementType type = call.type(scales);
    ValueId weights = cast(call, codes, type);
    if (zeros) weights = apply(call, subtract, {weights, cast(call, *zeros, type)});
    return apply(call, multiply, {weights, scales});
}

/// The lowest rank to which the activations may be converted. At level 4 that is Keel's default.
Precision least_source(Call& call, ElementType activations) {
    const Precision own = activations == f16 ? Precision::f16 : activations == bf16 ? Precision::bf16 : Precision::f32;
    const std::array ranks = {own, Precision::f32, Precision::f16, Precision::bf16, Precision::undefined};
    const std::int64_t level = call.integer("accuracy_level", 0);
    if (level < 0 || level >= std::ssize(ranks)) refuse("accuracy_level is {}", level);
    return ranks.at(static_cast<std::size_t>(level));
}

ValueId activations(Call& call, std::int64_t depth) {
    const ValueId x = call.float_input(0);
    const Shape shape = call.shape(x);
    if (call.type(x) == f64 || shape.empty() || !common_size(shape.back(), depth))
        refuse("its input is {} {}, and K is {}", to_string(call.type(x)), shape_text(shape), depth);
    return x;
}

ValueId matmul_n_bits(Call& call) {
    if (call.flag("weight_prepacked", false)) refuse("its weights are packed for another provider");
    const std::int64_t depth = count_attribute(call, "K");
    const std::int64_t columns = count_attribute(call, "N");
    const std::int64_t block = count_attribute(call, "block_size");
    const std::int64_t blocks = ceil_div(depth, block);
    const ElementType type = code_type(call.integer("bits", 4));
    ValueId x = activations(call, depth);

    const ValueId codes = call.constant(reinterpreted(call, call.typed_input(1, u8), type, {columns, blocks, block}));
    const auto by_block = [&](ValueId value) { return reshape(call, value, {columns, blocks, 1}); };
    ValueId zeros = call.has_input(3) ? call.number_input(3) : middle_code(call, type);
    if (call.has_input(3))
        zeros = by_block(call.type(zeros) == u8 ? unpacked_zeros(call, zeros, type, {columns, blocks}) : zeros);
    const ValueId weights =
        reshape(call, decompressed(call, codes, zeros, by_block(call.input_like(2, x))), {columns, blocks * block});

    // Packed weights have whole blocks, so zeros meet those past K.
    if (blocks * block != depth) {
        Shape after(call.rank(x));
        const ValueId before = list(call, after);
        after.back() = blocks * block - depth;
        x = call.add(call.shared<Pad>(PadMode::constant), {x, before, list(call, after)});
    }
    call.state({.src = least_source(call, call.type(x))});
    const ValueId product = matmul(call, x, weights, false, true);
    return call.has_input(5) ? apply(call, add, {product, reshape(call, call.input_like(5, x), {columns})}) : product;
}

/// bitsandbytes' 4-bit float, whose highest bit is the sign.
ValueId decoded_fp4(Call& call, ValueId codes, ElementType type) {
    constexpr std::array magnitudes = {0.0F, 1.0F / 192, 2.0F / 3, 1.0F, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F};
    const TensorRef table = TensorRef::on_host(f32, {2 * std::ssize(magnitudes)});
    for (std::int64_t code = 0; code < table.view.count(); ++code) {
        const float magnitude = magnitudes.at(static_cast<std::size_t>(code) % magnitudes.size());
        store_float(f32, table.writable(), code, code < std::ssize(magnitudes) ? magnitude : -magnitude);
    }
    return gather(call, call.constant(table, type), cast(call, codes, i32), 0);
}

ValueId matmul_bnb4(Call& call) {
    call.ignore("training_mode");
    if (!call.flag("transB", true)) refuse("Keel does not take it without transB");
    const std::int64_t depth = count_attribute(call, "K");
    const std::int64_t columns = count_attribute(call, "N");
    const std::int64_t block = count_attribute(call, "block_size");
    const std::int64_t kind = call.integer("quant_type");
    if (kind != 0 && kind != 1) refuse("quant_type is {}", kind);
    if (depth * columns % block != 0 || block % 2 != 0)
        refuse("{} by {} weights are no whole blocks of {}", columns, depth, block);
    const ValueId x = activations(call, depth);

    // Its first code is the high half of a byte.
    const Shape shape = {depth * columns / block, block};
    const TensorRef stored = reinterpreted(call, call.typed_input(1, u8), u8, {shape[0], block / 2});
    const TensorRef swapped = TensorRef::on_host(kind == 1 ? nf4 : u4, shape);
    const std::byte* first = stored.storage->host + stored.view.offset;
    std::transform(first, first + stored.view.count(), swapped.writable(),
                   [](std::byte pair) { return pair << 4 | pair >> 4; });
    ValueId codes = call.constant(swapped);
    if (kind == 0) codes = decoded_fp4(call, codes, call.type(x));
    const ValueId scales = reshape(call, call.input_like(2, x), {shape[0], 1});
    // Its activations are never quantised.
    call.state({.src = Precision::f32});
    return matmul(call, x, reshape(call, decompressed(call, codes, std::nullopt, scales), {columns, depth}), false,
                  true);
}

ValueId gather_block_quantized(Call& call) {
    const ValueId data = call.packed_input(0);
    const bool is_bytes = call.type(data) == u8;
    const std::int64_t bits = call.integer("bits", 4);
    const ElementType type = is_bytes ? code_type(bits) : call.type(data);
    Shape shape = call.folded(data).view.sizes;
    const std::size_t axis = normalise_axis(call.integer("quantize_axis", 1), shape.size());
    if (is_bytes) shape.back() *= 8 / bits;
    if (bit_width(type) > 8 || element_count(shape) == 0)
        refuse("its table is {} {}", to_string(type), shape_text(shape));
    std::int64_t block = call.integer("block_size", 128);
    if (block < 0) refuse("block_size is {}", block);
    if (block == 0 || block > shape[axis]) block = shape[axis];

    // Scales and zero points have `by_block` numbers. A last block that is short takes one of each for every weight.
    Shape by_block = shape;
    by_block[axis] = ceil_div(shape[axis], block);
    const bool has_whole_blocks = shape[axis] % block == 0;
    const auto spread = [&](ValueId value) {
        const auto along = static_cast<std::int64_t>(axis);
        const Shape given = call.shape(value);
        if (given.size() != shape.size() || given[axis] != by_block[axis] ||
            broadcast_shapes(given, by_block) != by_block)
            refuse("blocks of shape {} have numbers of shape {}", shape_text(by_block), shape_text(given));
        if (has_whole_blocks) return unsqueeze(call, value, {along + 1});
        const ValueId places = count_up_to(call, index(call, shape[axis]));
        return gather(call, value, apply(call, floor_divide, {places, index(call, block)}), along);
    };
    Shape blocked = has_whole_blocks ? by_block : shape;
    if (has_whole_blocks) blocked.insert(blocked.begin() + static_cast<std::ptrdiff_t>(axis) + 1, block);

    const ValueId scales = call.float_input(2);
    std::optional<ValueId> zeros;
    if (call.has_input(3)) {
        const ValueId given = call.packed_input(3);
        if (call.type(given) != call.type(data)) refuse("its zero points are {}", to_string(call.type(given)));
        zeros = spread(is_bytes ? unpacked_zeros(call, given, type, by_block) : cast(call, given, call.type(scales)));
    } else if (is_bytes) {
        zeros = middle_code(call, type);
    }
    const ValueId codes = call.constant(reinterpreted(call, data, type, blocked));
    const ValueId table = reshape(call, decompressed(call, codes, zeros, spread(scales)), shape);
    return gather(call, table, call.integer_input(1), call.integer("gather_axis", 0));
}

}  // namespace

void add_block_weight_rules(Rules& rules) {
    rules["com.microsoft.GatherBlockQuantized"] = giving(gather_block_quantized);
    rules["com.microsoft.MatMulBnb4"] = giving(matmul_bnb4);
    rules["com.microsoft.MatMulNBits"] = giving(matmul_n_bits);
}

}  // namespace keel::onnx
