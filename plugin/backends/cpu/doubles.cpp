#include "backends/cpu/doubles.hpp"

#include <algorithm>

#include "backends/cpu/convolution.hpp"
#include "base/errors.hpp"
#include "base/parallel.hpp"

namespace keel::cpu {
namespace {

double load_input(const KernelDesc& op, const Pointers& pointers, std::size_t input, std::int64_t place) {
    return load_double(op.inputs[input].type, pointers.inputs[input], place);
}

/// `sum` gives an element of the output from its row and its column, and adds up `terms` products.
template <typename Sum>
void write_sums(const KernelDesc& op, const Pointers& pointers, std::int64_t terms, const Sum& sum) {
    const std::int64_t columns = op.output.inner_size();
    parallel_for(op.output.count(), terms * 16, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i)
            store_double(op.output.type, pointers.output, op.output.block_offset(i, 0), sum(i / columns, i % columns));
    });
}

void gemm(const KernelDesc& op, const Pointers& pointers) {
    const TensorView& left = op.inputs[0];
    const TensorView& right = op.inputs[1];
    write_sums(op, pointers, left.inner_size(), [&](std::int64_t row, std::int64_t column) {
        const std::int64_t a = left.block_offset(row, 1);
        const std::int64_t b = right.block_offset(row / op.output.inner_size(1), 2) + column * right.inner_stride();
        double sum = 0;
        for (std::int64_t k = 0; k < left.inner_size(); ++k) {
            sum += load_input(op, pointers, 0, a + k * left.inner_stride()) *
                   load_input(op, pointers, 1, b + k * right.inner_stride(1));
        }
        return sum;
    });
}

void convolve(const KernelDesc& op, const Pointers& pointers) {
    const TensorView& image = op.inputs[0];
    const TensorView& filters = op.inputs[1];
    const std::int64_t channels = image.inner_size() / op.window().groups;
    write_sums(op, pointers, filters.sizes[0], [&](std::int64_t pixel, std::int64_t column) {
        const std::int64_t first_channel = column / (op.output.inner_size() / op.window().groups) * channels;
        const std::int64_t filter = filters.offset + column * filters.strides[1];
        double sum = 0;
        for (std::int64_t tap = 0; channels != 0 && tap < op.window().taps(); ++tap) {
            const auto source = source_pixel(op, pixel, tap);
            if (!source) continue;
            const std::int64_t start = image.block_offset(*source, 1) + first_channel * image.inner_stride();
            for (std::int64_t channel = 0; channel < channels; ++channel) {
                sum += load_input(op, pointers, 0, start + channel * image.inner_stride()) *
                       load_input(op, pointers, 1, filter + (tap * channels + channel) * filters.strides[0]);
            }
        }
        return sum;
    });
}

void resample(const KernelDesc& op, const Pointers& pointers) {
    const TensorView& indices = op.inputs[1];
    const TensorView& weights = op.inputs[2];
    write_sums(op, pointers, indices.inner_size(), [&](std::int64_t row, std::int64_t column) {
        const std::int64_t i = row * op.output.inner_size() + column;
        double sum = 0;
        for (std::int64_t tap = 0; tap < indices.inner_size(); ++tap) {
            const std::int64_t index = load_integer(indices.type, pointers.inputs[1],
                                                    indices.block_offset(i, 1) + tap * indices.inner_stride());
            if (index < 0 || index >= op.indexed_axis().size) continue;
            sum += load_input(op, pointers, 2, weights.block_offset(i, 1) + tap * weights.inner_stride()) *
                   load_input(op, pointers, 0, op.inputs[0].block_offset(i, 0) + index * op.indexed_axis().stride);
        }
        return sum;
    });
}

}  // namespace

void store_result(const KernelDesc& op, const Pointers& pointers, std::int64_t place, double value) {
    const ElementType type = op.output.type;
    if (type == ElementType::f64 || is_integer(type)) return store_double(type, pointers.output, place, value);
    store_float(type, pointers.output, place, pointers.stages.store(final_store(op), static_cast<float>(value)));
}

bool run_in_f64(const KernelDesc& op, const Pointers& pointers) {
    if (op.output.type != ElementType::f64) return false;
    using enum OpKind;
    for (const OpKind exact : {copy, elementwise, reduce, gather, pooling, scan, scatter}) {
        if (op.kind() == exact) return false;
    }
    const bool is_plain = op.expression.terms.empty() && !op.has_weights() && op.experts() == 0;
    if (is_plain && op.kind() == OpKind::gemm) {
        cpu::gemm(op, pointers);
    } else if (is_plain && op.kind() == convolution) {
        convolve(op, pointers);
    } else if (is_plain && op.kind() == OpKind::resample) {
        cpu::resample(op, pointers);
    } else {
        refuse("Keel cannot compute this {} in f64", to_string(op.kind()));
    }
    return true;
}

}  // namespace keel::cpu
