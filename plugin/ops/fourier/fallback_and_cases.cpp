// The discrete Fourier transform on the host: its fallback, and the cases for its kernel.
#include <cmath>
#include <complex>
#include <numbers>

#include "backends/cpu/fallback.hpp"
#include "ops/case.hpp"

namespace keel::cpu::fourier_fallback {
namespace {

using In = DftInput;
using Complex = std::complex<double>;
using Row = std::vector<Complex>;

Row read_row(const KernelDesc& op, const Pointers& pointers, std::size_t input, std::int64_t row, std::int64_t count) {
    const TensorView& view = op.inputs[input];
    Row values(count);
    for (std::int64_t i = 0, start = view.block_offset(row, 2); i < std::min(count, view.inner_size(1)); ++i) {
        const auto part = [&](std::int64_t index) {
            if (index == view.inner_size()) return 0.0;
            return load_double(view.type, pointers.inputs[input],
                               start + i * view.inner_stride(1) + index * view.inner_stride());
        };
        values[i] = {part(0), part(1)};
    }
    return values;
}

/// Splits the row into interleaved parts, and joins their transforms.
Row transformed(Row row, const Row& roots) {
    const std::int64_t length = std::ssize(row);
    if (length == 1) return row;
    const std::int64_t radix = next_radix(length);
    const std::int64_t part_length = length / radix;
    Row result(length);
    for (std::int64_t first = 0; first < radix; ++first) {
        Row part(part_length);
        for (std::int64_t i = 0; i < part_length; ++i) part[i] = row[first + i * radix];
        part = transformed(std::move(part), roots);
        for (std::int64_t bin = 0; bin < length; ++bin)
            result[bin] += part[bin % part_length] * roots[first * bin % length * (std::ssize(roots) / length)];
    }
    return result;
}

void dft(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    constexpr std::int64_t cost_of_an_element = 256;
    const auto table = [&](std::size_t input) { return read_row(op, pointers, input, 0, op.inputs[input].sizes[0]); };
    Row roots = table(In::roots);
    for (Complex& root : roots) root = op.dft().is_inverse ? std::conj(root) : root;
    const Row before = table(In::before);
    const Row after = table(In::after);
    const std::int64_t used = std::ssize(before);
    for_each_index(op.output.block_count(2), std::ssize(roots) * cost_of_an_element, [&](std::int64_t index) {
        Row row = read_row(op, pointers, In::signal, index, used);
        for (std::int64_t i = used / 2 + 1; op.dft().mirrors && i < used; ++i) row[i] = std::conj(row[used - i]);
        for (std::int64_t i = 0; i < used; ++i) row[i] *= before[i];
        row.resize(roots.size());
        row = transformed(std::move(row), roots);
        for (std::int64_t i = 0, start = op.output.block_offset(index, 2); i < std::ssize(after); ++i) {
            const Complex result = row[i] * after[i];
            for (std::int64_t part = 0; part < op.output.inner_size(); ++part) {
                store_double(op.output.type, pointers.output,
                             start + i * op.output.inner_stride(1) + part * op.output.inner_stride(),
                             part == 0 ? result.real() : result.imag());
            }
        }
    });
}

const Registered<Fallback> registered(OpKind::dft, {.run = dft, .run_in_f64 = dft});

}  // namespace
}  // namespace keel::cpu::fourier_fallback

namespace keel::check::fourier_cases {
namespace {

/// Each shape ends with a count of elements and a count of parts.
struct Shapes {
    Shape signal;
    std::int64_t length;
    Shape before;
    Shape after;
    std::int64_t output_parts = 2;
};

void add(std::vector<Case>& cases, const std::string& name, const DftParams& params, const Shapes& shapes,
         Layout layout = Layout::padded) {
    using enum ElementType;
    Case& made = cases.emplace_back(name + " at " + shape_text(shapes.signal), OpKind::dft);
    made.op.params = params;
    const auto length = static_cast<double>(shapes.length);
    const auto root = [length](std::int64_t i) {
        const double angle = -2 * std::numbers::pi * static_cast<double>(i >> 1) / length;
        return i % 2 == 0 ? std::cos(angle) : std::sin(angle);
    };
    made.add_input(f32, shapes.signal, uniform(-1, 1, 1), layout);
    made.add_input(f32, {shapes.length, 2}, root, Layout::dense);
    made.add_input(f32, shapes.before, uniform(-1, 1, 2));
    made.add_input(f32, shapes.after, uniform(-1, 1, 3), layout);
    Shape output = shapes.signal;
    output.end()[-2] = shapes.after[0];
    output.back() = shapes.output_parts;
    made.set_output(f32, output, layout);
    // A result is about the root of the length, and each of its terms in each pass costs a rounding.
    std::int64_t terms = 0;
    for (std::int64_t rest = shapes.length; rest > 1; rest /= next_radix(rest)) terms += next_radix(rest);
    made.absolute_tolerance = std::sqrt(length) * sum_error(terms);
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    const std::int64_t rows = shape[0], length = shape[1], half = length / 2 + 1;
    add(cases, "complex", {}, {{2, rows, length, 2}, length, {length, 2}, {length, 2}}, Layout::transposed);
    add(cases, "real, padded", {}, {{rows, half, 1}, length, {length, 1}, {half, 1}});
    add(cases, "to real", {.is_inverse = true, .mirrors = true},
        {{rows, half, 2}, length, {length, 1}, {length, 1}, 1});
}

void add_hard(std::vector<Case>& cases) {
    add(cases, "a long row", {}, {{5, 9000, 2}, 9000, {9000, 1}, {40, 2}});
    add(cases, "mirrored within a longer transform", {.mirrors = true}, {{3, 9, 2}, 32, {11, 2}, {32, 1}});
}

const Registered<CaseSet> registered(OpKind::dft, {.random = add_random,
                                                   .hard = add_hard,
                                                   .shapes = {{1, 1}, {3, 7}, {13, 120}, {150, 16}}});

}  // namespace
}  // namespace keel::check::fourier_cases
