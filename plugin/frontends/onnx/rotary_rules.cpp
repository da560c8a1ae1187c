// RotaryEmbedding, as ONNX and com.microsoft have it, and the form of it for pictures among the text.
#include "base/limits.hpp"
#include "frontends/onnx/heads.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/rope/rotary_rows.hpp"

namespace keel::onnx {
namespace {

Pairing pairing_of(Call& call) {
    return call.flag("interleaved", false) ? Pairing::neighbours : Pairing::halves;
}

/// `heads` cuts an input of three axes.
ValueId rotate_input(Call& call, const ValueIds& tables, std::int64_t heads) {
    const ValueId x = float_tensor(call, 0, {3, 4});
    const bool has_heads = call.rank(x) == 4;
    if (!has_heads && heads <= 0) refuse("num_heads is {}", heads);
    const ValueId apart = has_heads ? x : split_heads(call, x, heads);
    const std::int64_t stated = call.integer("rotary_embedding_dim", 0);
    const std::int64_t rotated = stated != 0 ? stated : fixed_size(call, apart, 3, "the size of a head");
    if (const std::int64_t length = call.shape(tables[0])[3]; length != rotated)
        refuse("it turns {} elements of a head, and its cos is for {}", rotated, length);
    const ValueId turned = rotate(call, apart, tables, pairing_of(call));
    return has_heads ? turned : merge_heads(call, turned);
}

ValueIds looked_up(Call& call, std::size_t cos, ValueId positions) {
    return call.add(call.shared<RotaryRows>(pairing_of(call)),
                    {float_tensor(call, cos, {2}), float_tensor(call, cos + 1, {2}), positions}, 2);
}

/// From one number for each pair [B, T, R / 2], to [B, 1, T, R].
ValueId doubled(Call& call, std::size_t input) {
    const ValueId table = cast(call, float_tensor(call, input, {3}), ElementType::f32);
    const std::int64_t pairs = fixed_size(call, table, 2, "the length of cos and sin");
    const std::int64_t axis = pairing_of(call) == Pairing::halves ? 3 : 4;
    const ValueId once = unsqueeze(call, table, {1, axis});
    return reshape(call, concat(call, {once, once}, axis), {0, 1, 0, 2 * pairs});
}

ValueId standard(Call& call) {
    const ValueIds tables =
        call.has_input(3) ? looked_up(call, 1, call.integer_input(3)) : ValueIds{doubled(call, 1), doubled(call, 2)};
    if (call.shape(tables[0])[3] != call.shape(tables[1])[3]) refuse("its cos and sin differ in length");
    return rotate_input(call, tables, call.integer("num_heads", 0));
}

/// Without rotary_embedding_dim, the tables tell the size of a head.
ValueId rotate_as_microsoft(Call& call, const ValueIds& tables) {
    if (call.real("scale", 1) != 1 || call.flag("is_packed_batching", false))
        refuse("Keel does not take it with a scale, or with is_packed_batching");
    const ValueId x = call.input(0);
    std::int64_t heads = call.integer("num_heads", 0);
    if (call.rank(x) == 3 && heads == 0 && call.integer("rotary_embedding_dim", 0) == 0)
        heads = fixed_size(call, x, 2, "the hidden size") / call.shape(tables[0])[3];
    return rotate_input(call, tables, heads);
}

ValueId microsoft(Call& call) {
    ValueId positions = call.typed_input(1, ElementType::i64);
    if (call.rank(positions) < 2) {
        // One number is the position of the first token.
        const ValueId tokens = count_up_to(call, size_of(call, float_tensor(call, 0, {3, 4}), -2));
        positions = apply(call, ScalarOp::add, {reshape(call, positions, {1, 1}), tokens});
    }
    return rotate_as_microsoft(call, looked_up(call, 2, positions));
}

/// A token has a position in time, in height and in width, and each pair of a head turns by one of the three.
ValueId multimodal(Call& call) {
    const Shape sections = call.integers("mrope_section");
    const bool take_turns = call.flag("mrope_layout", false);
    const std::int64_t pairs = fixed_size(call, float_tensor(call, 2, {2}), 1, "the length of cos");
    const auto fits = [&](std::int64_t section) { return section >= 0 && section <= pairs; };
    if (pairs > limits::list_length || sections.size() != 3 || !std::ranges::all_of(sections, fits) ||
        sections[0] + sections[1] + sections[2] != pairs)
        refuse("mrope_section is {}, and cos has {} pairs", shape_text(sections), pairs);
    const auto stream_of = [&](std::int64_t pair) -> std::int64_t {
        if (take_turns) return pair / 3 < sections[pair % 3] ? pair % 3 : 0;
        return pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : 2;
    };
    const bool is_in_halves = pairing_of(call) == Pairing::halves;
    const ValueId positions = call.typed_input(1, ElementType::i64);
    ValueIds tables;
    for (std::int64_t stream = 0; stream < 3; ++stream) {
        Shape is_own;
        for (std::int64_t i = 0; i < 2 * pairs; ++i)
            is_own.push_back(stream_of(is_in_halves ? i % pairs : i / 2) == stream ? 1 : 0);
        const ValueId own = call.constant(TensorRef::from_integers(ElementType::boolean, {2 * pairs}, is_own));
        ValueIds rows = looked_up(call, 2, squeeze(call, slice(call, positions, 0, stream, stream + 1), {0}));
        for (std::size_t part = 0; part < tables.size(); ++part)
            rows[part] = apply(call, ScalarOp::select, {own, rows[part], tables[part]});
        tables = rows;
    }
    return rotate_as_microsoft(call, tables);
}

}  // namespace

void add_rotary_rules(Rules& rules) {
    rules["RotaryEmbedding"] = giving(standard, 23);
    rules["com.microsoft.RotaryEmbedding"] = giving(microsoft);
    rules["com.microsoft.MRotaryEmbedding"] = giving(multimodal);
}

}  // namespace keel::onnx
