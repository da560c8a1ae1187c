// The rotary embedding, and the write into a KV cache.
#include <fmt/core.h>

#include <utility>

#include "ops/case.hpp"

namespace keel::check::rope_cases {
namespace {

using enum ElementType;

Case random_rope(const Shape& shape, std::int64_t parts, Pairing pairing, std::int64_t rotated, ElementType stored) {
    constexpr std::int64_t heads = 2;
    const Shape part = {heads, shape[0], shape[1]};
    Case made(fmt::format("{} parts with pairing {} of {} into {} at {}", parts, static_cast<int>(pairing), rotated,
                          to_string(stored), shape_text(shape)),
              OpKind::rope);
    made.op.rope().pairing = rotated == 0 ? Pairing::none : pairing;
    for (std::int64_t i = 0; i < parts; ++i)
        made.add_input(f32, part, uniform(-1, 1, 1 + i), i == 0 ? Layout::padded : Layout::transposed);
    for (std::uint64_t table = 0; rotated != 0 && table < 2; ++table)
        made.add_input(f32, {shape[0], rotated}, uniform(-1, 1, 5 + table), Layout::padded, {heads, shape[0], rotated});
    made.set_cache_output(stored, {parts, heads, shape[0], shape[1]});
    // A value is at most 2, and one near a tie may round either way.
    const double step = stored == i8 ? 2.0 / 127
                                     : 4 * unit_roundoff(stored == f16    ? Precision::f16
                                                         : stored == bf16 ? Precision::bf16
                                                                          : Precision::f32);
    made.absolute_tolerance = step;
    return made;
}

/// Five rows, in another order.
Case indexed_rows(ElementType type, RowIndex side) {
    const std::vector<double> order = {3, 0, 4, 1, 2};
    const Shape shape = {std::ssize(order), std::int64_t{2} * block_format(type).length};
    const bool writes = side == RowIndex::of_output;
    Case made(fmt::format("rows {} {} by index", writes ? "into" : "from", to_string(type)), OpKind::rope);
    made.op.rope().row_index = side;
    writes ? made.add_input(f32, shape, uniform(-1, 1, 1)) : made.add_random_blocks(type, shape);
    made.add_input(writes ? i64 : i32, {shape[0], 1}, repeating(order));
    made.set_cache_output(writes ? type : f32, {1, shape[0], shape[1]});
    made.op.rope().axis = {shape[0],
                           std::exchange(writes ? made.op.output.strides[1] : made.op.inputs[0].strides[0], 0)};
    // A whole step, since a symmetric block has no code for the opposite of its extreme.
    // IQ4_NL's steps are uneven, and the widest is 24 of its 127.
    const double step = type == iq4_nl ? 24.0 / 127 : 2.0 / ((1 << block_format(type).code_bits) - 1);
    made.absolute_tolerance = writes ? step : f32_roundoff;
    return made;
}

Case eight_bits_keep(const std::string& name, const std::vector<double>& row) {
    Case made(name, OpKind::rope);
    made.add_input(f32, {1, std::ssize(row)}, repeating(row));
    made.set_cache_output(i8, {1, 1, std::ssize(row)});
    made.expected = row;
    made.relative_tolerance = 4 * f32_roundoff;
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const std::int64_t all = shape[1] / 2 * 2;
    cases.push_back(random_rope(shape, 1, Pairing::halves, all, f32));
    cases.push_back(random_rope(shape, 2, Pairing::halves, shape[1] / 4 * 2, f32));
    cases.push_back(random_rope(shape, 2, Pairing::neighbours, all, f16));
    cases.push_back(random_rope(shape, 2, Pairing::none, 0, bf16));
    cases.push_back(random_rope(shape, 2, Pairing::halves, all, i8));
}

void add_hard(std::vector<Case>& cases) {
    for (const ElementType type : block_types()) {
        cases.push_back(indexed_rows(type, RowIndex::of_input));
        if (block_format(type).is_direct()) cases.push_back(indexed_rows(type, RowIndex::of_output));
    }
    cases.push_back(eight_bits_keep("a row of zeros in 8 bits", {0, 0, 0}));
    cases.push_back(eight_bits_keep("a scale that half cannot hold", {127e6, -1e6, 0, 64e6}));
}

const Registered<CaseSet> registered(OpKind::rope, {.random = add_random,
                                                    .hard = add_hard,
                                                    .shapes = {{1, 64}, {5, 2}, {70, 22}, {3, 576}}});

}  // namespace
}  // namespace keel::check::rope_cases
