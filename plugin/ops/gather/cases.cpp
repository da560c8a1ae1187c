#include "ops/case.hpp"

namespace keel::check::gather_cases {
namespace {

using enum ElementType;

void add_gather_cases(std::vector<Case>& cases, const Shape& shape) {
    constexpr std::int64_t entries = 11;
    for (const ElementType type : {f32, i64}) {
        const bool whole_rows = type == f32;
        Case& made = cases.emplace_back(whole_rows ? "rows of f32" : "elements of i64", OpKind::gather);
        made.add_input(type, {entries, shape[1]}, uniform(-1e12, 1e12, 1));
        TensorView& data = made.op.inputs[0];
        made.op.gather().axis = {entries, data.strides[0]};
        data = data.sliced(0, 0, 1).broadcast_to(shape);
        made.add_input(whole_rows ? i64 : i32, {shape[0], whole_rows ? 1 : shape[1]},
                       whole_numbers(-entries, entries - 1, 2), Layout::padded, shape);
        made.set_output(type, shape);
    }
}

void add_embedding_cases(std::vector<Case>& cases, const Shape& shape) {
    constexpr std::int64_t entries = 37;
    for (const WeightFormat& format : {WeightFormat{f16}, {u8, 0, true}, {u4, 12, true}, {nf4, 32}, {q6_k}}) {
        const std::int64_t depth = round_up(shape[1], format.depth_step());
        Case& made = cases.emplace_back(format.name(), OpKind::embedding);
        made.add_input(i64, {shape[0], 1}, whole_numbers(-entries, entries - 1, 2));
        set_random_weights(made, format, entries, depth);
        made.set_output(f32, {shape[0], depth});
        made.relative_tolerance = f32_roundoff;
    }
}

const Registered<CaseSet> registered_gather(OpKind::gather, {.random = add_gather_cases});
const Registered<CaseSet> registered_embedding(OpKind::embedding, {.random = add_embedding_cases});

}  // namespace
}  // namespace keel::check::gather_cases
