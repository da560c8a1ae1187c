#include "ops/fourier/transform.hpp"

#include <bit>
#include <complex>
#include <numbers>

#include "base/doubles.hpp"
#include "base/limits.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

using Complex = std::complex<double>;

// A pass costs its radix for each element. Past this, Bluestein's three longer transforms are the cheaper way.
constexpr std::int64_t largest_radix = 97;

/// exp(-2 pi i n / length). It is exact on the axes, so that the ends of a real signal's spectrum are exactly real.
Complex root(std::int64_t n, std::int64_t length) {
    constexpr std::array<Complex, 4> quarters = {{{1, 0}, {0, -1}, {-1, 0}, {0, 1}}};
    const double rest = static_cast<double>(4 * n % length) / static_cast<double>(length);
    return quarters.at(4 * n / length % 4) * std::polar(1.0, -rest * std::numbers::pi / 2);
}

template <typename Function>
TensorRef table_of(ElementType type, std::int64_t count, const Function& function) {
    limits::check_table_length(2 * count);
    TensorRef table = TensorRef::on_host(type, {count, 2});
    for (std::int64_t n = 0; n < count; ++n) {
        const Complex value = function(n);
        store_double(type, table.writable(), 2 * n, value.real());
        store_double(type, table.writable(), 2 * n + 1, value.imag());
    }
    return table;
}

TensorRef roots_of(ElementType type, std::int64_t length) {
    return table_of(type, length, [=](std::int64_t n) { return root(n, length); });
}

bool has_small_factors(std::int64_t length) {
    while (length > 1 && next_radix(length) <= largest_radix) length /= next_radix(length);
    return length == 1;
}

TensorRef dft_step(Lowering& lowering, const DftParams& params, const std::vector<TensorRef>& inputs,
                   bool gives_real = false) {
    Shape shape = inputs[DftInput::signal].view.sizes;
    shape.end()[-2] = inputs[DftInput::after].view.sizes[0];
    shape.back() = gives_real ? 1 : 2;
    TensorRef output = lowering.allocate(inputs[DftInput::roots].view.type, shape);
    lowering.emit({.params = params}, inputs, output);
    return output;
}

/// As a convolution with a chirp, since n k = (n^2 + k^2 - (k - n)^2) / 2. Its length is a power of two.
TensorRef by_bluestein(Lowering& lowering, const TensorRef& rows, const Transform& transform, const TensorRef& window) {
    const ElementType type = window.view.type;
    const std::int64_t length = transform.length;
    const auto longer =
        static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length + transform.results - 1)));
    const auto chirp = [&](std::int64_t n) {
        const Complex value = root(n * n % (2 * length), 2 * length);
        return transform.params.is_inverse ? std::conj(value) : value;
    };
    const TensorRef roots = roots_of(type, longer);
    const TensorRef ones = filled(type, {longer, 1}, 1);
    const TensorRef filter = table_of(type, longer, [&](std::int64_t n) {
        return n < transform.results ? std::conj(chirp(n)) : longer - n < length ? std::conj(chirp(longer - n)) : 0;
    });
    const TensorRef before = compute(lowering, ScalarOp::multiply, table_of(type, length, chirp), window);
    const TensorRef after = table_of(type, transform.results, [&](std::int64_t k) {
        return chirp(k) * (transform.scale / static_cast<double>(longer));
    });
    const TensorRef product = dft_step(lowering, {.mirrors = transform.params.mirrors},
                                       {rows, roots, before, dft_step(lowering, {}, {filter, roots, ones, ones})});
    return dft_step(lowering, {.is_inverse = true}, {product, roots, ones, after}, transform.gives_real);
}

}  // namespace

TensorRef transformed(Lowering& lowering, const TensorRef& rows, const Transform& transform) {
    limits::check_table_length(transform.length);
    const ElementType type = storage_type(rows.view.type);
    const TensorRef window =
        transform.window.storage ? along_axis(transform.window, 0, 2) : filled(type, {transform.length, 1}, 1);
    if (!has_small_factors(transform.length)) return by_bluestein(lowering, rows, transform, window);
    return dft_step(
        lowering, transform.params,
        {rows, roots_of(type, transform.length), window, filled(type, {transform.results, 1}, transform.scale)},
        transform.gives_real);
}

}  // namespace keel
