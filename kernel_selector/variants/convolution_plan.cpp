#include "kernel_selector/variants/convolution_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/pixels.hpp"

namespace keel {
namespace {

constexpr std::int64_t word_bytes = 4;
constexpr std::int64_t largest_side = std::int64_t{1} << 30;
constexpr std::int64_t least_items_per_core = 2;
constexpr std::int64_t least_local_columns = 8;
constexpr int panel_depth = 128;
constexpr int stage_depth = 32;  // STAGE_DEPTH in convolution_local.cl
constexpr int padding_width = 8;
constexpr std::int64_t scaled_run = 32;  // channels that share a scale in halve_pixels.cl
// A padded image may be this many times the patches that are read from it, or else this many elements.
constexpr double most_padding = 64;
constexpr double harmless_image = 1 << 24;
// patch_rows.cl counts them by eights, in 32 bits.
constexpr double most_halves = 0x1p35;

struct Source {
    BufferArgument buffer;
    TensorView view;
};

/// What halve_pixels.cl writes.
struct Halves {
    BufferArgument image;
    BufferArgument scales;
    BufferArgument run_offsets;
};

/// Pixel i of an axis goes to lead + i * spread, of `size` places in the padded image.
struct Placing {
    std::int64_t size = 1;
    std::int64_t lead = 0;
    std::int64_t spread = 1;
};
using Placings = std::array<Placing, image_axes>;

/// A transposed convolution is a plain one, with its taps in reverse, over an image with zeros between its pixels.
Placings placings_of(const KernelDesc& op) {
    Placings placings;
    for (std::size_t i = 0; i < image_axes; ++i) {
        const WindowAxis& axis = op.window().axes[i];
        const std::int64_t last = op.output.sizes[i + 1] - 1;
        placings[i] = op.window().is_transposed
                          ? Placing{last + axis.span(), axis.span() - 1 - axis.pad_begin, axis.stride}
                          : Placing{last * axis.stride + axis.span(), axis.pad_begin};
    }
    return placings;
}

std::int64_t group_channels(const KernelDesc& op) {
    return op.inputs[0].inner_size() / op.window().groups;
}
std::int64_t group_columns(const KernelDesc& op) {
    return op.output.inner_size() / op.window().groups;
}
std::int64_t depth_of(const KernelDesc& op) {
    return op.window().taps() * group_channels(op);
}

/// The output and the operands as [batches..., rows, N], with as many pixels in a run of rows as they all allow.
KernelDesc with_merged_pixels(KernelDesc op, bool splits_groups) {
    std::vector<TensorView*> views = {&op.output};
    for (std::size_t i = op.first_operand(); i < op.inputs.size(); ++i) views.push_back(&op.inputs[i]);
    merge_axes(views, 1);
    for (TensorView* view : views) {
        if (view->rank() == 1) *view = view->with_new_axis(0);
        if (!splits_groups) continue;
        *view = view->with_new_axis(0);
        view->sizes.back() /= op.window().groups;
        view->sizes[0] = op.window().groups;
        view->strides[0] = view->inner_size() * view->inner_stride();
    }
    return op;
}

class ConvolutionPlanner {
public:
    ConvolutionPlanner(const ConvolutionTile& tile, const KernelDesc& op, const DeviceFacts& device)
        : tile_(tile),
          op_(op),
          device_(device),
          arithmetic_(float_arithmetic(op)),
          matrices_(with_merged_pixels(op, splits_groups())) {}

    KernelPlan plan() && {
        const Source image = padded_image();
        const TensorView pixels = patch_starts(image.view);
        const TensorView patch = one_patch(image.view);
        const Halves halves = on_matrix_units() ? halved(image, patch) : Halves{image.buffer};
        Launch launch;
        launch.add({halves.image, view_argument(pixels)});
        add_filters(launch);
        launch.add({static_cast<std::int32_t>(depth_of(op_))});
        add_output(launch, matrices_);
        launch.add({extent_argument(pixels), view_argument(patch), extent_argument(patch)});
        launch.jit.symbol("ACCUMULATOR_ROUNDING_0", rounding_function(arithmetic_.types.acc))
            .symbol("LEFT_T", on_matrix_units() ? "ushort" : "float");
        define_float_instructions(launch.jit, tile_.vector_width, device_);
        if (on_matrix_units()) {
            shape_matrix_launch(launch, halves);
        } else {
            shape_launch(launch);
        }
        plan_.launches.push_back(std::move(launch));
        return std::move(plan_);
    }

private:
    bool on_matrix_units() const { return tile_.kernel == ConvolutionKernel::matrix; }
    bool splits_groups() const { return tile_.kernel != ConvolutionKernel::direct; }
    std::int64_t columns() const { return matrices_.output.inner_size(); }
    std::int64_t rows() const { return matrices_.output.inner_size(1); }
    std::int64_t batches() const { return matrices_.output.block_count(2); }

    Source pad(const Source& source, const Placings& placings, Precision src) {
        Shape sizes = source.view.sizes;
        StructArgument fields = {"Placings"};
        for (std::size_t i = 0; i < image_axes; ++i) {
            fields.add({sizes[i + 1], placings[i].lead, placings[i].spread});
            sizes[i + 1] = placings[i].size;
        }
        const TensorView dense = TensorView::dense(ElementType::f32, sizes);
        const BufferArgument padded = plan_.add_scratch(static_cast<std::size_t>(dense.count() * word_bytes));
        const bool takes_vectors =
            tile_.vector_width > 1 && src == Precision::f32 && dense.inner_size() >= padding_width;

        Launch launch{.kernel = "pad_image"};
        launch.jit.type("INPUT_TYPE", source.view.type)
            .integer("ACTIVATION_GROUP", is_quantised(src) ? arithmetic_.activation_group : 0)
            .integer("LARGEST_CODE", arithmetic_.largest_code())
            .symbol("SOURCE_ROUNDING_0", rounding_function(src, arithmetic_.scaled_src));
        if (arithmetic_.shared_exponents) launch.jit.flag("SHARED_EXPONENTS", true);
        add_pixel_spans(launch, dense, device_, takes_vectors ? padding_width : 1);
        launch.add({source.buffer, view_argument(source.view), fields, padded, extent_argument(dense)});
        plan_.launches.push_back(std::move(launch));
        return {padded, dense};
    }

    /// f32 with neighbouring channels, and with every tap inside it.
    Source padded_image() {
        const Source image = {input_buffer(0), op_.inputs[0]};
        const Precision src = op_.left_is_constant() ? Precision::f32 : arithmetic_.types.src;
        const Placings placings = placings_of(op_);
        bool is_ready = image.view.type == ElementType::f32 && src == Precision::f32 &&
                        (image.view.inner_stride() == 1 || image.view.inner_size() == 1);
        // halve_pixels.cl reads aligned vectors, which only a buffer of our own is sure to have.
        is_ready = is_ready && !on_matrix_units();
        for (std::size_t i = 0; i < image_axes; ++i) {
            const Placing& axis = placings[i];
            is_ready = is_ready && axis.lead == 0 && axis.spread == 1 && axis.size <= image.view.sizes[i + 1];
        }
        return is_ready ? image : pad(image, placings, src);
    }

    Halves halved(const Source& image, const TensorView& patch) {
        const Arithmetic arithmetic = arithmetic_of(Path::half_products, op_);
        const std::int64_t runs = image.view.count() / scaled_run;
        const std::int64_t patch_runs = depth_of(op_) / scaled_run;
        const Halves halves = {plan_.add_scratch(static_cast<std::size_t>(image.view.count()) * sizeof(std::uint16_t)),
                               plan_.add_scratch(static_cast<std::size_t>(runs) * sizeof(float)),
                               plan_.add_scratch(static_cast<std::size_t>(patch_runs) * sizeof(std::int32_t))};
        Launch launch{.kernel = "halve_pixels"};
        launch.jit.integer("VEC", padding_width)
            .flag("IS_BF16", half_type_of(arithmetic) == ElementType::bf16)
            .symbol("SOURCE_ROUNDING_0", rounding_function(arithmetic.types.src, arithmetic.scaled_src));
        launch.add({image.buffer, runs, halves.image, halves.scales, view_argument(patch), extent_argument(patch),
                    static_cast<std::int32_t>(patch_runs), halves.run_offsets});
        launch.group_size[0] = plain_group_size(device_);
        launch.groups[0] = ceil_div(std::max(runs, patch_runs), launch.group_size[0]);
        launch.operations = static_cast<double>(image.view.count());
        plan_.launches.push_back(std::move(launch));
        return halves;
    }

    TensorView patch_starts(const TensorView& image) const {
        TensorView starts = image.without_axis(image.rank() - 1);
        for (std::size_t i = 0; i < image_axes; ++i) {
            starts.sizes[i + 1] = op_.output.sizes[i + 1];
            if (!op_.window().is_transposed) starts.strides[i + 1] *= op_.window().axes[i].stride;
        }
        if (splits_groups()) {
            starts.sizes.insert(starts.sizes.begin(), op_.window().groups);
            starts.strides.insert(starts.strides.begin(), group_channels(op_));
        }
        merge_axes({&starts}, 0);
        return starts;
    }

    TensorView one_patch(const TensorView& image) const {
        if (depth_of(op_) == 0) return {};
        TensorView patch;
        for (std::size_t i = 0; i < image_axes; ++i) {
            const WindowAxis& axis = op_.window().axes[i];
            const std::int64_t step = axis.dilation * image.strides[i + 1];
            patch.sizes.push_back(axis.taps);
            patch.strides.push_back(op_.window().is_transposed ? -step : step);
            if (op_.window().is_transposed) patch.offset += (axis.taps - 1) * step;
        }
        patch.sizes.push_back(group_channels(op_));
        patch.strides.push_back(1);
        merge_axes({&patch}, 0);
        // The panel's runs have a stride of 1.
        const bool needs_short_runs = tile_.kernel == ConvolutionKernel::panel && patch.inner_stride() != 1;
        return needs_short_runs ? patch.with_new_axis(patch.rank()) : patch;
    }

    void add_filters(Launch& launch) {
        if (op_.has_weights()) {
            WeightLayout layout = op_.weights;
            // Floats have no scales, so their groups should not make programs differ.
            if (!layout.is_quantised()) layout.group = 0;
            return add_packed_weights(launch, layout, 0);
        }
        Source filters = {input_buffer(1), op_.inputs[1]};
        if (arithmetic_.types.src != Precision::f32 && !op_.right_is_constant()) {
            // As one line of N pixels with K channels.
            const Shape line = {1, 1, 1, op_.output.inner_size(), depth_of(op_)};
            filters = pad({filters.buffer, filters.view.with_last_axes_swapped().broadcast_to(line)},
                          {Placing{}, Placing{}, Placing{line[3]}}, arithmetic_.types.src);
            filters.view = TensorView::dense(ElementType::f32, {line[3], line[4]}).with_last_axes_swapped();
        }
        launch.jit.file("DECODER", "formats/strided.cl").type("RIGHT_TYPE", filters.view.type);
        launch.add({filters.buffer, view_argument(filters.view)});
    }

    /// Rows for each work-item, in equal shares whose number the cores divide.
    std::int64_t share_rows(std::int64_t item_columns) const {
        if (tile_.item_rows == 0) return tile_.rows;
        const std::int64_t cores = device_.compute_units;
        const std::int64_t other_items = std::max<std::int64_t>(1, ceil_div(columns(), item_columns) * batches());
        const std::int64_t least_shares =
            std::max(ceil_div(rows(), tile_.item_rows), ceil_div(least_items_per_core * cores, other_items));
        const std::int64_t shares = round_up(least_shares, cores / std::gcd(cores, other_items));
        return round_up(std::max<std::int64_t>(1, ceil_div(rows(), shares)), tile_.rows);
    }

    void shape_launch(Launch& launch) const {
        launch.jit.integer("VEC", tile_.vector_width).integer("TILE_M", tile_.rows).integer("TILE_V", tile_.vectors);
        std::int64_t block_columns = std::int64_t{tile_.vector_width} * tile_.vectors * tile_.item_tiles * tile_.side;
        const std::int64_t block_rows = share_rows(block_columns) * tile_.side;
        if (splits_groups()) launch.add({batches() / op_.window().groups});
        switch (tile_.kernel) {
            case ConvolutionKernel::panel:
                launch.kernel = "convolution_panel";
                launch.jit.integer("ITEM_ROWS", tile_.item_rows)
                    .integer("ITEM_TILES", tile_.item_tiles)
                    .integer("PANEL_DEPTH", panel_depth)
                    .flag("PREFETCH", device_.kind == DeviceClass::cpu);
                launch.add({static_cast<std::int32_t>(block_rows)});
                break;
            case ConvolutionKernel::local:
                launch.kernel = "convolution_local";
                launch.jit.integer("LANES", tile_.side).integer("SLICES", tile_.side);
                launch.group_size = {tile_.side, tile_.side, 1};
                launch.local_memory = (block_rows + block_columns) * (stage_depth + 2) * word_bytes;
                break;
            default:
                launch.kernel = "convolution_direct";
                for (const std::int64_t size : {group_columns(op_), group_channels(op_), block_columns, block_rows})
                    launch.add({static_cast<std::int32_t>(size)});
                if (tile_.vector_width == 1) block_columns *= launch.group_size[0] = plain_group_size(device_);
                break;
        }
        cover_output(launch, block_rows, block_columns);
    }

    void shape_matrix_launch(Launch& launch, const Halves& halves) const {
        launch.kernel = "convolution_matrix";
        Slices(tile_.matrix, op_, arithmetic_of(Path::half_products, op_)).define_pipeline(launch, device_);
        launch.jit.integer("TILE_M", 1).file("ROW_SOURCE", "gpu/patch_rows.cl");
        launch.add({batches() / op_.window().groups, halves.scales, halves.run_offsets});
        cover_output(launch, tile_.matrix.rows, tile_.matrix.columns);
    }

    void cover_output(Launch& launch, std::int64_t block_rows, std::int64_t block_columns) const {
        launch.groups = {ceil_div(columns(), block_columns), ceil_div(rows(), block_rows), batches()};
        launch.operations = 2.0 * static_cast<double>(launch.group_count() * block_columns * block_rows) *
                            static_cast<double>(depth_of(op_));
    }

    const ConvolutionTile& tile_;
    const KernelDesc& op_;
    const DeviceFacts& device_;
    Arithmetic arithmetic_;
    KernelDesc matrices_;
    KernelPlan plan_;
};

double padded_elements(const KernelDesc& op) {
    auto elements = static_cast<double>(op.inputs[0].sizes[0] * op.inputs[0].inner_size());
    for (const Placing& axis : placings_of(op)) elements *= static_cast<double>(axis.size);
    return elements;
}

bool is_mostly_padding(const KernelDesc& op) {
    double padded = 1;
    auto read = static_cast<double>(op.window().taps());
    double given = 1;
    const Placings placings = placings_of(op);
    for (std::size_t i = 0; i < image_axes; ++i) {
        padded *= static_cast<double>(placings[i].size);
        read *= static_cast<double>(op.output.sizes[i + 1]);
        given *= static_cast<double>(op.inputs[0].sizes[i + 1]);
    }
    const auto planes = static_cast<double>(op.inputs[0].sizes[0] * op.inputs[0].inner_size());
    return padded * planes > harmless_image && padded > most_padding * std::max(read, given);
}

}  // namespace

WhyNot why_not_convolution(const ConvolutionTile& tile, const KernelDesc& op) {
    if (std::max({depth_of(op), op.inputs[0].inner_size(), op.output.inner_size()}) > largest_side)
        return fmt::format("K or a count of channels is above {}", largest_side);
    if (is_mostly_padding(op)) return "its padded image would be almost all zeros that no tap reads";
    if (tile.kernel == ConvolutionKernel::matrix && (group_channels(op) % scaled_run != 0 || depth_of(op) == 0))
        return fmt::format("groups of {} input channels fill no whole slices of {}", group_channels(op), scaled_run);
    if (tile.kernel == ConvolutionKernel::matrix && padded_elements(op) > most_halves)
        return "its padded image is too large for indices of 32 bits";
    if (op.window().groups == 1) return std::nullopt;
    if (tile.kernel == ConvolutionKernel::matrix && group_columns(op) % 2 != 0)
        return fmt::format("groups of {} output channels fill no whole pairs", group_columns(op));
    if (tile.kernel == ConvolutionKernel::panel && group_columns(op) % tile.vector_width != 0)
        return fmt::format("groups of {} output channels fill no whole vectors", group_columns(op));
    if ((tile.kernel == ConvolutionKernel::local || tile.kernel == ConvolutionKernel::matrix) &&
        group_columns(op) < least_local_columns)
        return fmt::format("groups of {} output channels leave its tile almost empty", group_columns(op));
    return std::nullopt;
}

KernelPlan plan_convolution(const ConvolutionTile& tile, const KernelDesc& op, const DeviceFacts& device) {
    return ConvolutionPlanner(tile, op, device).plan();
}

}  // namespace keel
