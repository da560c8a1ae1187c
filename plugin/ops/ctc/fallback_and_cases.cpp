// CTC's loss on the host: its fallback, and the cases for its kernel.
#include <cmath>

#include "backends/cpu/fallback.hpp"
#include "ops/case.hpp"

namespace keel::cpu::ctc_fallback {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

double sum_of_logarithms(double a, double b) {
    if (a == never || b == never) return a == never ? b : a;
    return std::max(a, b) + std::log1p(std::exp(-std::fabs(a - b)));
}

void ctc_loss(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const TensorView& logarithms = op.inputs[0];
    const std::int64_t most_frames = logarithms.sizes[1], classes = logarithms.sizes[2],
                       most_labels = op.inputs[1].inner_size();
    const bool merges = op.ctc_loss().merges_repeats;
    for_each_index(op.output.count(), most_frames * (most_labels + 1), [&](std::int64_t row) {
        const auto read = [&](std::size_t input, std::int64_t index, std::int64_t end) {
            const TensorView& view = op.inputs[input];
            const std::int64_t value = load_integer(view.type, pointers.inputs[input],
                                                    view.block_offset(row, 1) + index * view.inner_stride());
            if (value < 0 || value >= end) refuse("{}", index_error(op));
            return value;
        };
        const std::int64_t frames = read(2, 0, most_frames + 1);
        const std::int64_t count = read(2, 1, most_labels + 1);

        // The odd states are the labels, and the even ones the blanks around them.
        Shape symbols(2 * count + 1, read(2, 2, classes));
        for (std::int64_t i = 0; i < count; ++i) symbols[2 * i + 1] = read(1, i, classes);
        std::vector<double> paths(symbols.size(), never);
        paths[0] = 0;
        for (std::int64_t frame = 0; frame < frames; ++frame) {
            const std::int64_t start = logarithms.block_offset(row * most_frames + frame, 1);
            for (std::size_t state = paths.size(); state-- > 0;) {
                const bool is_label = state % 2 == 1;
                double sum = merges || !is_label ? paths[state] : never;
                if (state > 0) sum = sum_of_logarithms(sum, paths[state - 1]);
                if (is_label && state > 1 && !(merges && symbols[state] == symbols[state - 2]))
                    sum = sum_of_logarithms(sum, paths[state - 2]);
                paths[state] = sum + load_double(logarithms.type, pointers.inputs[0],
                                                 start + symbols[state] * logarithms.inner_stride());
            }
        }
        store_double(op.output.type, pointers.output, op.output.block_offset(row, 0),
                     -sum_of_logarithms(paths.back(), count > 0 ? paths.end()[-2] : never));
    });
}

const Registered<Fallback> registered(OpKind::ctc_loss, {.run = ctc_loss, .run_in_f64 = ctc_loss});

}  // namespace
}  // namespace keel::cpu::ctc_fallback

namespace keel::check::ctc_cases {
namespace {

void add_random(std::vector<Case>& cases, const Shape& shape) {
    constexpr std::int64_t classes = 4;
    const std::int64_t batch = shape[0], frames = shape[1];
    // Some sequences are empty, and some have more labels than their frames can spell.
    const auto sizes = [=](std::int64_t i) {
        const std::int64_t row = i / 3;
        const std::array values = {frames - row * 2 % (frames + 1), (frames / 3 + row) % (frames + 1), classes - 1};
        return static_cast<double>(values.at(i % 3));
    };
    for (const bool merges : {true, false}) {
        Case& made = cases.emplace_back(merges ? "repeats merge" : "repeats stay", OpKind::ctc_loss);
        made.op.params = CtcLossParams{merges};
        made.add_input(ElementType::f32, {batch, frames, classes}, uniform(-4, -1, 1), Layout::transposed);
        made.add_input(ElementType::i64, {batch, frames}, whole_numbers(0, classes - 2, 2));
        made.add_input(ElementType::i64, {batch, 3}, sizes);
        made.set_output(ElementType::f32, {batch});
        made.relative_tolerance = sum_error(frames);
    }
}

const Registered<CaseSet> registered(OpKind::ctc_loss, {.random = add_random, .shapes = {{1, 1}, {70, 7}, {2, 300}}});

}  // namespace
}  // namespace keel::check::ctc_cases
