// Cases for scatters. Their values are whole numbers, so every answer is exact unless the order of updates is wrong.
#include <fmt/core.h>

#include "ops/case.hpp"

namespace keel::check::scatter_cases {
namespace {

using enum ElementType;

struct Scatter {
    std::string name;
    ElementType type = f32;
    Shape shape;
    std::int64_t updates = 0;
    std::optional<ScalarOp> join;
    bool whole_slices = false;  ///< all rows share their indices, and lie side by side in memory
};

Case& add_scatter(std::vector<Case>& cases, const Scatter& scatter, const Fill& data, const Fill& indices,
                  const Fill& updates) {
    Case& made = cases.emplace_back(fmt::format("{} at {}", scatter.name, shape_text(scatter.shape)), OpKind::scatter);
    const Layout layout = scatter.whole_slices ? Layout::transposed : Layout::padded;
    Shape turns = scatter.shape;
    turns.back() = scatter.updates;
    made.op.scatter().join = scatter.join;
    made.add_input(scatter.type, scatter.shape, data, layout);
    made.add_input(scatter.type == f32 ? i64 : i32, scatter.whole_slices ? Shape{scatter.updates} : turns, indices,
                   Layout::padded, turns);
    made.add_input(scatter.type, turns, updates, layout);
    made.set_output(scatter.type, scatter.shape, layout);
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const std::int64_t length = shape[1];
    for (const Scatter& scatter : {
             Scatter{"elements", f32, shape, length + 2},
             {"slices", f32, {2, shape[0], length}, ceil_div(length, 2), std::nullopt, true},
             {"no updates", f32, shape, 0},
             {"elements of i64", i64, shape, 3},
             {"sums of slices", f32, shape, 2 * length, ScalarOp::add, true},
             {"maxima of i64", i64, shape, 2 * length, ScalarOp::maximum},
         }) {
        const std::int64_t most = scatter.type == f32 ? 1 << 16 : std::int64_t{1} << 52;
        add_scatter(cases, scatter, whole_numbers(-most, most, 1), whole_numbers(-length, length - 1, 2),
                    whole_numbers(-most, most, 3));
    }
}

void add_hard(std::vector<Case>& cases) {
    constexpr std::int64_t turns = 70000;
    const Fill turn = [](std::int64_t i) { return static_cast<double>(i); };
    add_scatter(cases, {"the last of many wins", f32, {3}, turns}, constant(-1), repeating({1, -2}), turn).expected = {
        -1, turns - 1, -1};
    // In f32, any order that does not make the large updates first loses the 1.
    add_scatter(cases, {"sums are made in order", f32, {2, 2}, 3, ScalarOp::add}, constant(0), constant(0),
                repeating({0x1p30, -0x1p30, 1}))
        .expected = {1, 0};
}

const Registered<CaseSet> registered(OpKind::scatter, {.random = add_random,
                                                       .hard = add_hard,
                                                       .shapes = {{5, 1}, {300, 7}, {3, 64}, {2, 9001}}});

}  // namespace
}  // namespace keel::check::scatter_cases
