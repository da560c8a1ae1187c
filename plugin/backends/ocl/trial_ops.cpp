#include "backends/ocl/trial_ops.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "base/elements.hpp"

namespace keel::ocl {
namespace {

// A little over one or two tiles of 128, and deep enough to be split.
constexpr std::int64_t some_rows = 131;
constexpr std::int64_t some_columns = 272;
constexpr std::int64_t some_depth = 1056;
constexpr std::int64_t some_channels = 160;
constexpr std::int64_t keys_for_many_queries = 587;
constexpr std::int64_t keys_for_few_queries = 1100;
constexpr std::int64_t few_queries = 16;
constexpr std::int64_t some_batches = 2;
constexpr std::int64_t some_experts = 3;

// In elements. Strides keep their remainders by the first, and so the alignment of any load of 16 bytes.
constexpr std::int64_t alignment = 16;
constexpr std::int64_t margin = 64;

// The fallback does this many in a second or two.
constexpr double most_products = 1 << 30;
constexpr std::size_t most_bytes = std::size_t{64} << 20;

/// Each is a bit in a set of the sizes that stay as they are.
enum Size : unsigned { depth = 1, columns = 2, rows = 4, batches = 8, all_sizes = 15 };

std::int64_t remainder_of(std::int64_t value, std::int64_t step) {
    return (value % step + step) % step;
}

/// About `wanted`, and as far from a multiple of `step` as `size` is.
std::int64_t alike(std::int64_t size, std::int64_t wanted, std::int64_t step) {
    return round_up(wanted, step) + size % step;
}

/// Lays a view out again with other sizes. An axis that had one element, and so no stride, comes after the others.
TensorView resized(const TensorView& view, const Shape& sizes, bool has_blocks = false) {
    const std::size_t last = view.rank() - 1;
    const bool has_unit_stride = std::ranges::count(view.strides, 1) != 0;
    const auto rank_of = [&](std::size_t axis) -> std::int64_t {
        if (view.sizes[axis] > 1) return std::abs(view.strides[axis]);
        return axis == last && (view.strides[axis] == 1 || !has_unit_stride) ? 1 : INT64_MAX;
    };
    std::vector<std::size_t> order(view.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    std::ranges::stable_sort(order, {}, rank_of);

    TensorView small = {view.type, sizes, view.strides, margin + remainder_of(view.offset, margin)};
    std::int64_t reach = 1;
    std::int64_t reach_before = 1;
    for (const std::size_t axis : order) {
        const auto stored = [&](std::int64_t size) {
            return has_blocks && axis == last ? stored_row_length(view.type, size) : size;
        };
        const bool had_stride = view.sizes[axis] > 1;
        if (had_stride ? view.strides[axis] == 0 : stored(sizes[axis]) == 1) continue;
        const std::int64_t before = had_stride ? std::abs(view.strides[axis]) : reach_before;
        const std::int64_t stride = reach + (before == reach_before ? 0 : remainder_of(before - reach, alignment));
        const bool is_reversed = had_stride && view.strides[axis] < 0;
        small.strides[axis] = is_reversed ? -stride : stride;
        if (is_reversed) small.offset += (sizes[axis] - 1) * stride;
        reach = stride * stored(sizes[axis]);
        reach_before = before * stored(view.sizes[axis]);
    }
    return small;
}

Shape joined(Shape outer, const Shape& inner) {
    outer.insert(outer.end(), inner.begin(), inner.end());
    return outer;
}

class Shrinker {
public:
    Shrinker(KernelDesc op, const Niche& niche, unsigned kept) : op_(std::move(op)), niche_(niche), kept_(kept) {}

    /// With the products that it takes. Nothing, for a kind that has no vendor kernels.
    std::optional<std::pair<KernelDesc, double>> shrunk() && {
        std::int64_t products_each = 1;
        switch (op_.kind()) {
            case OpKind::fully_connected:
            case OpKind::gemm: products_each = shrink_matmul(); break;
            case OpKind::integer_convolution:
            case OpKind::convolution: products_each = shrink_convolution(); break;
            case OpKind::attention: products_each = shrink_attention(); break;
            case OpKind::softmax:
            case OpKind::norm: shrink_rows(); break;
            default: return std::nullopt;
        }
        const double products = static_cast<double>(op_.output.count()) * static_cast<double>(products_each);
        return std::pair(std::move(op_), products);
    }

private:
    std::int64_t choose(Size size, std::int64_t own, std::int64_t other) const {
        return (kept_ & size) != 0 ? own : other;
    }

    std::int64_t in_niche(std::int64_t size) const { return std::clamp(size, niche_.least_size, niche_.most_size); }

    void give_rank(std::size_t rank) {
        while (op_.output.rank() < rank) {
            op_.output = op_.output.with_new_axis(0);
            for (TensorView& input : op_.inputs) input = input.with_new_axis(0);
        }
    }

    /// The output's axes before its last `inner_axes`.
    Shape batch_of(std::size_t inner_axes, std::int64_t most) const {
        Shape batch(op_.output.sizes.begin(), op_.output.sizes.end() - static_cast<std::ptrdiff_t>(inner_axes));
        for (std::int64_t& size : batch) size = choose(batches, size, std::min(size, most));
        return batch;
    }

    void resize_input(std::size_t input, const Shape& sizes) {
        TensorView& view = op_.inputs[input];
        const std::optional<TensorView> blocks = rows_of_blocks(op_, input);
        if (blocks && op_.kind() == OpKind::gemm) {
            const Shape swapped = TensorView::dense(view.type, sizes).with_last_axes_swapped().sizes;
            view = resized(*blocks, swapped, true).with_last_axes_swapped();
        } else {
            view = resized(view, sizes, blocks.has_value());
        }
    }

    void resize_outcome(const Shape& output, const Shape& operands) {
        op_.output = resized(op_.output, output);
        for (std::size_t input = op_.first_operand(); input < op_.inputs.size(); ++input) resize_input(input, operands);
    }

    void resize_weights(std::int64_t new_columns, std::int64_t new_depth) {
        WeightLayout& weights = op_.weights;
        weights.columns = new_columns * op_.results();
        weights.depth = new_depth;
        // Random codes need a value each. The decoder's table has these zeros too.
        if (!weights.codebook.empty()) weights.codebook.resize(std::size_t{1} << weights.code_bits());
        const auto count = std::ssize(weights.parts);
        for (std::int64_t part = 0; part < count; ++part) {
            const std::int64_t first_tile = weights.tiles() * part / count;
            weights.parts[part] = {first_tile, first_tile * weights.tile_bytes()};
        }
    }

    std::int64_t shrink_matmul() {
        give_rank(2);
        MatmulParams& params = op_.matmul();
        const ElementType right = op_.has_weights() ? op_.weights.codes : op_.inputs[1].type;
        const std::int64_t step = std::lcm(std::max<std::int64_t>(op_.weights.group, 1),
                                           is_block(right) ? block_format(right).length : packed_depth_step);
        const std::int64_t own_k = op_.inputs[0].inner_size();
        const std::int64_t own_n = op_.output.inner_size();
        const std::int64_t m = choose(rows, op_.output.inner_size(1), in_niche(some_rows));
        const std::int64_t n = choose(columns, own_n, alike(own_n, some_columns, alignment));
        const std::int64_t k = choose(depth, own_k, alike(own_k, some_depth, step));
        const Shape batch = batch_of(2, params.experts != 0 ? some_experts : some_batches);

        for (std::size_t input = 0; input < op_.first_operand(); ++input) {
            const bool is_right = op_.kind() == OpKind::gemm && input == 1;
            const bool is_ids = params.experts != 0 && input + 1 == op_.first_operand();
            resize_input(input, joined(batch, is_ids ? Shape{1, 1} : is_right ? Shape{k, n} : Shape{m, k}));
        }
        resize_outcome(joined(batch, {m, n}), joined(batch, {m, n}));
        if (op_.has_weights()) resize_weights(n, k);
        if (params.experts != 0) {
            const auto blocks = op_.has_weights() ? std::nullopt : rows_of_blocks(op_, 1);
            const std::size_t bytes =
                op_.has_weights() ? op_.weights.bytes() : bytes_around(blocks.value_or(op_.inputs[1]), !!blocks);
            params.experts = choose(batches, params.experts, std::min(params.experts, some_experts));
            params.expert_bytes = round_up(static_cast<std::int64_t>(bytes), op_.has_weights() ? 1 : margin);
        }
        return k * params.results;
    }

    std::int64_t shrink_convolution() {
        const WindowParams& window = op_.window();
        Shape image = op_.inputs[0].sizes;
        Shape output = op_.output.sizes;
        image[0] = output[0] = batch_of(image_axes + 1, some_batches)[0];
        const std::array<std::int64_t, image_axes> pixels = {2, 11, output[2] > 1 ? 13 : some_rows};
        for (std::size_t i = 0; i < image_axes; ++i) {
            if ((kept_ & rows) != 0 || (output[i + 1] == 1 && i + 1 < image_axes)) continue;
            const WindowAxis& axis = window.axes[i];
            const std::int64_t beyond = axis.span() - axis.pad_begin - axis.pad_end;
            output[i + 1] = pixels[i];
            image[i + 1] = std::max<std::int64_t>(1, window.is_transposed ? (pixels[i] - beyond) / axis.stride + 1
                                                                          : (pixels[i] - 1) * axis.stride + beyond);
        }
        std::int64_t& channels = image.back();
        if (window.groups == 1) {
            output.back() = choose(columns, output.back(), alike(output.back(), some_rows, alignment));
            if (op_.weights.group == 0)
                channels = choose(depth, channels, std::min(channels, alike(channels, some_channels, alignment * 2)));
        }
        const std::int64_t step = op_.kind() == OpKind::integer_convolution ? quad_codes : 1;
        const std::int64_t k = window.taps() * round_up(channels / window.groups, step);
        resize_input(0, image);
        op_.has_weights() ? resize_weights(output.back(), k) : resize_input(1, {k, output.back()});
        resize_outcome(output, output);
        return k;
    }

    std::int64_t shrink_attention() {
        const Shape own = op_.output.sizes;
        const Shape own_keys = op_.inputs[1].sizes;
        const std::int64_t batch = batch_of(3, some_batches)[0];
        const std::int64_t kv_heads = choose(batches, own_keys[1], std::min(own_keys[1], some_batches));
        const std::int64_t group = own[1] / own_keys[1];
        const std::int64_t heads = kv_heads * choose(columns, group, std::min(group, some_batches));
        const std::int64_t queries = choose(rows, own[2], in_niche(some_rows));
        const std::int64_t keys =
            choose(depth, own_keys[2], queries > few_queries ? keys_for_many_queries : keys_for_few_queries);

        // A trial's table names only its few batches, so each key needs a row of its own in them.
        if (std::exchange(op_.attention().listed_rows, 0) != 0) {
            for (TensorView& view : std::span(op_.inputs).subspan(1, 2)) view.strides[2] = view.strides[0];
        }
        for (std::size_t input = 0; input < op_.first_operand(); ++input) {
            const std::int64_t length = op_.inputs[input].inner_size();
            const bool is_table = op_.attention().has_key_rows && input == key_rows_input(op_);
            resize_input(input, is_table                   ? Shape{batch, keys}
                                : input == 1 || input == 2 ? Shape{batch, kv_heads, keys, length}
                                                           : Shape{batch, heads, queries, length});
        }
        resize_outcome({batch, heads, queries, own[3]}, {batch, heads, queries, keys});
        op_.attention().past = std::max<std::int64_t>(keys - queries, 0);
        return 2 * keys;
    }

    void shrink_rows() {
        give_rank(2);
        const std::int64_t own = op_.output.inner_size();
        const Shape sizes =
            joined(batch_of(1, some_batches), {choose(depth, own, in_niche(alike(own, 2 * some_depth, alignment)))});
        for (std::size_t input = 0; input < op_.first_operand(); ++input) {
            Shape wanted = sizes;
            if (op_.kind() == OpKind::softmax && op_.softmax().has_sinks && input + 1 == op_.first_operand())
                wanted.back() = 1;
            resize_input(input, wanted);
        }
        resize_outcome(sizes, sizes);
    }

    KernelDesc op_;
    Niche niche_;
    unsigned kept_;
};

std::size_t bytes_of(const KernelDesc& op) {
    std::size_t bytes = bytes_around(op.output) + (op.has_weights() ? op.weights.bytes() : 0) +
                        static_cast<std::size_t>(op.experts() * op.expert_bytes());
    for (const TensorView& input : op.inputs) bytes += bytes_around(input);
    return bytes;
}

}  // namespace

std::vector<KernelDesc> trial_ops(const KernelDesc& op, const Niche& niche) {
    std::vector<unsigned> choices(all_sizes + 1);
    std::iota(choices.begin(), choices.end(), 0);
    std::ranges::stable_sort(choices, {}, [](unsigned kept) { return std::popcount(kept); });
    const KernelDesc merged = with_merged_axes(op);
    std::vector<KernelDesc> ops;
    for (const unsigned kept : choices) {
        auto small = Shrinker(merged, niche, kept).shrunk();
        if (!small || std::ranges::count(ops, small->first) != 0) continue;
        // The first stays whatever it costs, since a vendor kernel with no trial cannot be used.
        if (ops.empty() || (small->second <= most_products && bytes_of(small->first) <= most_bytes))
            ops.push_back(std::move(small->first));
    }
    return ops;
}

std::optional<TensorView> rows_of_blocks(const KernelDesc& op, std::size_t input) {
    const TensorView& view = op.inputs[input];
    const bool is_cache = op.kind() == OpKind::attention && (input == 1 || input == 2);
    if (!is_block(view.type) && !(is_cache && view.type == ElementType::i8)) return std::nullopt;
    return op.kind() == OpKind::gemm ? view.with_last_axes_swapped() : view;
}

std::size_t bytes_around(const TensorView& view, bool has_blocks) {
    std::int64_t end = view.offset + margin + (has_blocks ? stored_row_length(view.type, view.inner_size()) : 1);
    for (std::size_t axis = has_blocks ? 1 : 0; axis < view.rank(); ++axis)
        end += (view.inner_size(axis) - 1) * std::max<std::int64_t>(view.inner_stride(axis), 0);
    return bytes_for(view.type, end);
}

}  // namespace keel::ocl
