#include <cmath>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/scalar_ops.hpp"

namespace keel::cpu::reduce_fallback {
namespace {

double join(Reduction reduction, ElementType /*type*/, double total, double x) {
    switch (reduction) {
        case Reduction::product: return total * x;
        case Reduction::minimum: return x < total || std::isnan(x) ? x : total;
        case Reduction::maximum: return x > total || std::isnan(x) ? x : total;
        case Reduction::l1: return total + std::fabs(x);
        case Reduction::l2: return total + x * x;
        default: return total + x;
    }
}

std::int64_t join(Reduction reduction, ElementType type, std::int64_t total, std::int64_t x) {
    using enum ScalarOp;
    switch (reduction) {
        case Reduction::product: return apply_to_integers(multiply, type, total, x);
        case Reduction::minimum: return apply_to_integers(minimum, type, total, x);
        case Reduction::maximum: return apply_to_integers(maximum, type, total, x);
        case Reduction::l1: return apply_to_integers(add, type, total, apply_to_integers(abs, type, x, 0));
        default: return apply_to_integers(add, type, total, x);
    }
}

template <typename Number, typename Load>
Number fold(Reduction reduction, Number total, const TensorView& reduced, const Load& load) {
    for (std::int64_t line = 0, lines = reduced.inner_size() == 0 ? 0 : reduced.block_count(1); line < lines; ++line) {
        const std::int64_t start = reduced.block_offset(line, 1);
        for (std::int64_t i = 0; i < reduced.inner_size(); ++i)
            total = join(reduction, reduced.type, total, Number{load(start + i * reduced.inner_stride())});
    }
    return total;
}

void reduce(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const auto views = split_reduced_axes(op);
    const TensorView& kept = views.first;
    const TensorView& reduced = views.second;
    const Reduction reduction = op.reduce().reduction;
    const ElementType type = op.output.type;
    const float neutral = neutral_value(reduction, type);
    const std::int64_t count = reduced.count();

    for_each_index(op.output.count(), count * 4, [&](std::int64_t index) {
        const std::int64_t start = kept.block_offset(index, 0);
        const std::int64_t place = op.output.block_offset(index, 0);
        if (is_integer(type) && reduction != Reduction::l2) {
            const std::int64_t total = fold(reduction, double_to_integer(type, neutral), reduced, [&](auto at) {
                return load_integer(kept.type, pointers.inputs[0], start + at);
            });
            store_integer(type, pointers.output, place,
                          reduction == Reduction::mean && count != 0
                              ? apply_to_integers(ScalarOp::divide, type, total, count)
                              : total);
            return;
        }
        double total = fold(reduction, double{neutral}, reduced,
                            [&](auto at) { return load_double(kept.type, pointers.inputs[0], start + at); });
        if (reduction == Reduction::mean) total /= static_cast<double>(count);
        if (reduction == Reduction::l2) total = std::sqrt(total);
        store_result(op, pointers, place, total);
    });
}

const Registered<Fallback> registered(OpKind::reduce, {.run = reduce, .run_in_f64 = reduce});

}  // namespace
}  // namespace keel::cpu::reduce_fallback
