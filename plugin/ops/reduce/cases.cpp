#include "ops/case.hpp"

namespace keel::check::reduce_cases {
namespace {

using enum ElementType;

void add_reduce_cases(std::vector<Case>& cases, const Shape& shape) {
    const auto add = [&](const std::string& name, Reduction reduction, ElementType type, const Fill& fill,
                         Layout layout = Layout::padded) -> Case& {
        Case& made = cases.emplace_back(name, OpKind::reduce);
        made.op.reduce().reduction = reduction;
        made.add_input(type, {shape[0], 2, shape[1]}, fill, layout);
        made.set_output(type, {shape[0]});
        if (is_float(type)) made.relative_tolerance = sum_error(2 * shape[1]);
        return made;
    };
    const auto with_nan = [&, values = uniform(-9, -1, 2)](std::int64_t i) {
        return i == shape[1] ? not_a_number : values(i);
    };
    add("sum", Reduction::sum, f32, uniform(0, 1, 1));
    add("mean, transposed", Reduction::mean, f32, uniform(0, 1, 1), Layout::transposed);
    add("product", Reduction::product, f32, uniform(0.99, 1.01, 1)).relative_tolerance *= 4;
    add("maximum with a NaN", Reduction::maximum, f32, with_nan);
    add("L1", Reduction::l1, f32, uniform(-1, 1, 1));
    add("L2", Reduction::l2, f32, uniform(-1, 1, 1));
    add("all", Reduction::minimum, boolean, [&](std::int64_t i) { return i == 1 ? 0 : 1; });
    add("integer mean", Reduction::mean, i64, whole_numbers(-(std::int64_t{1} << 36), std::int64_t{1} << 36, 1));
    add("integer minimum", Reduction::minimum, i32, whole_numbers(5, 1 << 30, 1));
}

/// The axis that stays is the innermost in memory.
void add_outer_reductions(std::vector<Case>& cases) {
    for (const auto& [name, reduction] :
         {std::pair("mean", Reduction::mean), std::pair("maximum", Reduction::maximum)}) {
        Case& made = cases.emplace_back(std::string(name) + " over the pixels of 43 channels", OpKind::reduce);
        made.op.reduce().reduction = reduction;
        // A CPU's cores share out the pixels of one image.
        const std::int64_t images = reduction == Reduction::mean ? 1 : 2;
        made.add_input(f32, {images, 43, 301}, uniform(-2, -1, 1), Layout::transposed);
        made.set_output(f32, {images, 43});
        made.relative_tolerance = sum_error(300);
    }
}

const Registered<CaseSet> registered(OpKind::reduce, {.random = add_reduce_cases, .hard = add_outer_reductions});

}  // namespace
}  // namespace keel::check::reduce_cases
