#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/packing.hpp"

namespace keel::cpu::matmul_fallback {
namespace {

using Sums = std::array<float, packed_columns>;

/// A tile of the right operand by depth. On the integer path its values are codes less their zero points.
struct Panel {
    std::vector<Sums> values;
    std::vector<Sums> scales;
    std::vector<Sums> offsets;
};

float scale_sum(ScaleOrder order, float sum, float weight_scale, float activation_scale, Stages stages) {
    const auto half = [&](float x) { return stages.round(Stage::scale, Precision::f16, x); };
    const auto half_product = [&](float a, float b) { return half(half(a) * half(b)); };
    switch (order) {
        case ScaleOrder::weight_first: return half_product(half_product(sum, weight_scale), activation_scale);
        case ScaleOrder::activation_first: return half_product(half_product(sum, activation_scale), weight_scale);
        case ScaleOrder::product: return half_product(sum, half_product(activation_scale, weight_scale));
        default: return sum * weight_scale * activation_scale;
    }
}

class Matmul {
public:
    Matmul(const KernelDesc& op, const Arithmetic& arithmetic, const Pointers& pointers)
        : op_(op),
          arithmetic_(arithmetic),
          pointers_(pointers),

          depth_(op.inputs[0].inner_size()),
          columns_(op.output.inner_size() * op.results()),
          rows_(op.output.block_count(1)),
          left_(rows_ * depth_),
          results_(rows_ * columns_) {
        if (op.matmul().normalises) {
            cpu::run(norm_prologue(op), {},
                     {.inputs = pointers.inputs, .output = reinterpret_cast<std::byte*>(left_.data())});
        }
        for (std::int64_t row = 0; row < rows_; ++row) load_left(row);
    }

    std::vector<float> run() && {
        const std::int64_t batch_rows = op_.has_weights() && op_.experts() == 0 ? rows_ : op_.output.inner_size(1);
        const std::int64_t tiles = ceil_div(columns_, packed_columns);
        for_each_index(rows_ / batch_rows * tiles, batch_rows * depth_ * packed_columns,
                       [&](std::int64_t item) { run_tile(item / tiles, batch_rows, item % tiles * packed_columns); });
        return std::move(results_);
    }

private:
    void load_left(std::int64_t row) {
        const std::span<float> values(left_.data() + row * depth_, static_cast<std::size_t>(depth_));
        if (!op_.matmul().normalises) load_row(op_.inputs[0], pointers_.inputs[0], row, values.data());
        if (op_.left_is_constant()) return;
        if (!arithmetic_.integer_sums) return convert_source(values, arithmetic_, pointers_.stages);
        for (std::int64_t first = 0; first < depth_; first += arithmetic_.activation_group) {
            const auto group =
                values.subspan(first, std::min<std::int64_t>(arithmetic_.activation_group, depth_ - first));
            activation_scales_.push_back(quantise_group(group, arithmetic_, pointers_.stages));
        }
    }

    std::int64_t expert_of(std::int64_t batch) const {
        if (op_.experts() == 0) return 0;
        const std::size_t input = op_.first_operand() - 1;
        const TensorView& ids = op_.inputs[input];
        const std::int64_t id = load_integer(ids.type, pointers_.inputs[input], ids.block_offset(batch, 2));
        if (id < -1 || id >= op_.experts()) refuse("{}", index_error(op_));
        return id;
    }

    ColumnTerms load_right(std::int64_t batch, std::int64_t column) const {
        const std::int64_t start = expert_of(batch) * op_.matmul().expert_bytes;
        if (arithmetic_.integer_sums) return PackedWeights(op_.weights, pointers_.weights + start).terms(column);
        std::vector<float> values(depth_);
        if (op_.has_weights()) {
            PackedWeights(op_.weights, pointers_.weights + start).decode_column(column, values.data(), 1);
        } else {
            load_row(op_.inputs[1].with_last_axes_swapped(), pointers_.inputs[1] + start, batch * columns_ + column,
                     values.data());
            if (!op_.right_is_constant()) convert_source(values, arithmetic_, pointers_.stages);
        }
        return {.codes = std::move(values)};
    }

    Panel load_panel(std::int64_t batch, std::int64_t first_column, std::int64_t lanes) const {
        const std::vector<Sums> zeros(depth_);
        Panel panel{zeros, zeros, zeros};
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
            const ColumnTerms column = load_right(batch, first_column + lane);
            for (std::int64_t k = 0; k < depth_; ++k) panel.values[k][lane] = column.codes[k];
            for (std::int64_t k = 0; k < std::ssize(column.scales); ++k) {
                panel.scales[k][lane] = column.scales[k];
                panel.offsets[k][lane] = column.offsets[k];
            }
        }
        return panel;
    }

    void run_tile(std::int64_t batch, std::int64_t batch_rows, std::int64_t first_column) {
        if (expert_of(batch) < 0) return;
        const std::int64_t lanes = std::min(packed_columns, columns_ - first_column);
        const std::int64_t width = op_.output.inner_size();
        const Panel panel = load_panel(batch, first_column, lanes);
        for (std::int64_t row = batch * batch_rows; row < (batch + 1) * batch_rows; ++row) {
            const Sums sums = arithmetic_.integer_sums ? scaled_blocks(row, panel, lanes)
                                                       : dot(row, panel.values, 0, depth_, arithmetic_.types.acc);
            std::copy_n(sums.begin(), lanes,
                        results_.begin() + (first_column / width * rows_ + row) * width + first_column % width);
        }
    }

    Sums dot(std::int64_t row, const std::vector<Sums>& panel, std::int64_t begin, std::int64_t end,
             Precision accumulator) const {
        const float* x = left_.data() + row * depth_;
        Sums sums{};
        if (accumulator == Precision::f32) {
            for (std::int64_t k = begin; k < end; ++k) {
                for (std::size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += x[k] * panel[k][lane];
            }
            return sums;
        }
        for (std::int64_t k = begin; k < end; ++k) {
            for (std::size_t lane = 0; lane < sums.size(); ++lane)
                sums[lane] =
                    pointers_.stages.accumulate(accumulator, sums[lane], std::fma(x[k], panel[k][lane], sums[lane]));
        }
        return sums;
    }

    /// A block's sum is a whole number below 2^24, so floats hold it exactly, unless its codes are refined.
    Sums scaled_blocks(std::int64_t row, const Panel& panel, std::int64_t lanes) const {
        const std::int64_t first_group = row * ceil_div(depth_, arithmetic_.activation_group);
        Sums totals{};
        for (std::int64_t k = 0; k < depth_; k += arithmetic_.block) {
            const std::int64_t end = std::min(depth_, k + arithmetic_.block);
            const Sums sums = dot(row, panel.values, k, end, Precision::f32);
            const float code_sum = std::reduce(left_.begin() + row * depth_ + k, left_.begin() + row * depth_ + end);
            const float activation_scale = activation_scales_[first_group + k / arithmetic_.activation_group];
            for (std::int64_t lane = 0; lane < lanes; ++lane) {
                const float term = scale_sum(arithmetic_.types.scale_order, sums[lane], panel.scales[k][lane],
                                             activation_scale, pointers_.stages) +
                                   panel.offsets[k][lane] * code_sum * activation_scale;
                totals[lane] = pointers_.stages.accumulate(arithmetic_.types.acc, totals[lane], totals[lane] + term);
            }
        }
        return totals;
    }

    const KernelDesc& op_;
    const Arithmetic& arithmetic_;
    const Pointers& pointers_;

    std::int64_t depth_;
    std::int64_t columns_;
    std::int64_t rows_;
    std::vector<float> left_;
    std::vector<float> activation_scales_;
    std::vector<float> results_;
};

/// A GEMM that no contract applies to, in f64 or in integers that wrap.
template <typename Sum, typename Load, typename Store>
void exact_gemm(const KernelDesc& op, const Pointers& pointers, const Load& load, const Store& store) {
    const TensorView& left = op.inputs[0];
    const TensorView& right = op.inputs[1];
    const std::int64_t columns = op.output.inner_size();
    for_each_index(op.output.count(), left.inner_size() * 16, [&](std::int64_t index) {
        const std::int64_t row = index / columns;
        const std::int64_t a = left.block_offset(row, 1);
        const std::int64_t b =
            right.block_offset(row / op.output.inner_size(1), 2) + index % columns * right.inner_stride();
        Sum sum = 0;
        for (std::int64_t k = 0; k < left.inner_size(); ++k) {
            sum += static_cast<Sum>(load(left.type, pointers.inputs[0], a + k * left.inner_stride())) *
                   static_cast<Sum>(load(right.type, pointers.inputs[1], b + k * right.inner_stride(1)));
        }
        store(op.output.type, pointers.output, op.output.block_offset(index, 0), sum);
    });
}

void matmul(const KernelDesc& op, const Arithmetic& arithmetic, const Pointers& pointers) {
    if (!is_float(op.inputs[0].type)) return exact_gemm<std::uint64_t>(op, pointers, load_integer, store_integer);
    write_output(op, pointers, Matmul(op, arithmetic, pointers).run().data());
}

void gemm_in_f64(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    require_unfused(op);
    exact_gemm<double>(op, pointers, load_double, store_double);
}

const Registered<Fallback> registered_fully_connected(OpKind::fully_connected, {.run = matmul});
const Registered<Fallback> registered_gemm(OpKind::gemm, {.run = matmul, .run_in_f64 = gemm_in_f64});

}  // namespace
}  // namespace keel::cpu::matmul_fallback
