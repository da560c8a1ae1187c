// The binary search on the host: its fallback, and the cases for its kernel.
#include <fmt/core.h>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/order.hpp"
#include "ops/case.hpp"

namespace keel::cpu::search_fallback {
namespace {

void search(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    constexpr std::int64_t cost = 64;
    const SearchParams& params = op.search();
    const TensorView& data = op.inputs[0];
    for_each_index(op.output.count(), cost, [&](std::int64_t place) {
        const Element value = {op.inputs[1].type, pointers.inputs[1], op.inputs[1].block_offset(place, 0)};
        const std::int64_t start = data.block_offset(place, 0);
        std::int64_t low = 0;
        for (std::int64_t high = params.axis.size; low < high;) {
            const std::int64_t middle = (low + high) / 2;
            const Element element = {data.type, pointers.inputs[0], start + middle * params.axis.stride};
            if (params.after_equals ? !comes_before(value, element) : comes_before(element, value)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        store_integer(op.output.type, pointers.output, op.output.block_offset(place, 0), low);
    });
}

const Registered<Fallback> registered(OpKind::search, {.run = search});

}  // namespace
}  // namespace keel::cpu::search_fallback

namespace keel::check::search_cases {
namespace {

using enum ElementType;

/// Each row of the values searches its own row of the data.
Case& add(std::vector<Case>& cases, const std::string& name, ElementType type, bool after_equals, std::int64_t length,
          const Fill& sorted, const Shape& shape, const Fill& values) {
    Case& made = cases.emplace_back(fmt::format("{} at {}", name, shape_text(shape)), OpKind::search);
    made.add_input(type, {shape[0], length}, sorted);
    TensorView& data = made.op.inputs[0];
    made.op.params = SearchParams{{length, data.strides[1]}, after_equals};
    data = data.sliced(1, 0, 1).broadcast_to(shape);
    made.add_input(type, shape, values);
    made.set_output(i64, shape);
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    constexpr std::int64_t length = 37;
    // Each number comes three times, and each row starts at another.
    const Fill sorted = [](std::int64_t place) {
        const std::int64_t number = place % length / 3 + place / length % 4;
        return static_cast<double>(number);
    };
    add(cases, "f32, before equals", f32, false, length, sorted, shape, whole_numbers(-1, 17, 1));
    add(cases, "i64, after equals", i64, true, length, sorted, shape, whole_numbers(-1, 17, 2));
}

void add_hard(std::vector<Case>& cases) {
    const Fill sorted = repeating({-infinity, -0.0, 1, infinity, not_a_number});
    const Fill values = repeating({not_a_number, infinity, 0, -infinity});
    add(cases, "NaN is last", f32, false, 5, sorted, {1, 4}, values).expected = {4, 3, 1, 0};
    add(cases, "NaN equals NaN", f32, true, 5, sorted, {1, 4}, values).expected = {5, 4, 2, 1};
}

const Registered<CaseSet> registered(OpKind::search,
                                     {.random = add_random, .hard = add_hard, .shapes = {{5, 1}, {70, 7}, {2, 9001}}});

}  // namespace
}  // namespace keel::check::search_cases
