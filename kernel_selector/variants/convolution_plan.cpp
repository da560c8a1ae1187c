#include "kernel_selector/variants/convolution_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/elements.hpp"
#include "kernel_selector/expression_source.hpp"
#include "kernel_selector/variants/pixels.hpp"

namespace keel {
namespace {

constexpr std::int64_t largest_side = std::int64_t{1} << 30;
constexpr std::int64_t least_local_columns = 8;
// The filters that a CPU's tiles of rows share are to stay in its first cache, and their pixels in its second.
constexpr std::int64_t panel_elements = 1 << 12;
constexpr std::int64_t least_panel_depth = 128;
constexpr std::int64_t cached_elements = 1 << 16;
constexpr std::int64_t most_cached_columns = 128;
// With fewer rows, a work-item waits for its filters, or spends too long decoding them.
constexpr std::int64_t least_rows_in_place = 50;
constexpr std::int64_t least_rows_decoded = 200;
constexpr int stage_depth = 32;  // STAGE_DEPTH in convolution_local.cl
constexpr int padding_width = 8;
constexpr std::int64_t decoder_step = 8;  // STEP_DEPTH in tile_float.cl
constexpr std::int64_t most_phases = 64;
constexpr std::int64_t scaled_run = 32;  // channels that share a scale in halve_pixels.cl
// A padded image may be this many times the patches that are read from it, or else this many bytes.
constexpr double most_padding = 64;
constexpr double harmless_bytes = 1 << 26;
// patch_rows.cl counts them by eights, in 32 bits.
constexpr double most_halves = 0x1p35;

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

/// The outputs of one launch along an axis, the taps that they take, and where those lie in the padded image.
struct Walk {
    std::int64_t first = 0;  ///< output
    std::int64_t outputs = 1;
    std::int64_t first_tap = 0;
    std::int64_t taps = 1;
    std::int64_t period = 1;  ///< from one of these outputs, or taps, to the next
    std::int64_t first_place = 0;
    std::int64_t output_step = 1;
    std::int64_t tap_step = 1;
};
using Walks = std::array<Walk, image_axes>;

/// Of the outputs of a transposed convolution, those a stride apart take the same taps, from neighbouring pixels.
/// Each such phase can be a launch of its own. Its taps must start at whole steps of the filters' decoder.
bool goes_by_phases(const ConvolutionTile& tile, const KernelDesc& op) {
    const WindowParams& window = op.window();
    if (!window.is_transposed || (tile.kernel != ConvolutionKernel::panel && tile.kernel != ConvolutionKernel::local))
        return false;
    std::int64_t phases = 1;
    for (const WindowAxis& axis : window.axes) {
        if (axis.dilation != 1 || axis.taps < axis.stride || axis.pad_begin < 0) return false;
        phases *= axis.stride;
    }
    const std::int64_t channels = op.inputs[0].inner_size() / window.groups;
    return phases > 1 && phases <= most_phases && channels > 0 && channels % decoder_step == 0;
}

/// In one launch, a transposed convolution is a plain one, with its taps in reverse, over an image with zeros between
/// its pixels.
Placings placings_of(const ConvolutionTile& tile, const KernelDesc& op) {
    Placings placings;
    for (std::size_t i = 0; i < image_axes; ++i) {
        const WindowAxis& axis = op.window().axes[i];
        const std::int64_t last = op.output.sizes[i + 1] - 1;
        if (goes_by_phases(tile, op)) {
            const std::int64_t lead = ceil_div(axis.taps, axis.stride) - 1 - axis.pad_begin / axis.stride;
            placings[i] = {(last + axis.pad_begin) / axis.stride + lead + 1, lead};
        } else if (op.window().is_transposed) {
            placings[i] = {last + axis.span(), axis.span() - 1 - axis.pad_begin, axis.stride};
        } else {
            placings[i] = {last * axis.stride + axis.span(), axis.pad_begin};
        }
    }
    return placings;
}

std::vector<Walk> walks_along(const ConvolutionTile& tile, const KernelDesc& op, std::size_t i) {
    const WindowAxis& axis = op.window().axes[i];
    const std::int64_t outputs = op.output.sizes[i + 1];
    if (!op.window().is_transposed)
        return {{.outputs = outputs, .taps = axis.taps, .output_step = axis.stride, .tap_step = axis.dilation}};
    if (!goes_by_phases(tile, op))
        return {{.outputs = outputs, .taps = axis.taps, .first_place = axis.span() - 1, .tap_step = -axis.dilation}};
    std::vector<Walk> walks;
    for (std::int64_t first = 0; first < std::min(axis.stride, outputs); ++first) {
        const std::int64_t first_tap = (first + axis.pad_begin) % axis.stride;
        walks.push_back({.first = first,
                         .outputs = ceil_div(outputs - first, axis.stride),
                         .first_tap = first_tap,
                         .taps = ceil_div(axis.taps - first_tap, axis.stride),
                         .period = axis.stride,
                         .first_place = (first + axis.pad_begin) / axis.stride + placings_of(tile, op)[i].lead,
                         .tap_step = -1});
    }
    return walks;
}

bool is_f32_with_neighbouring_channels(const TensorView& image) {
    return image.type == ElementType::f32 && (image.inner_stride() == 1 || image.inner_size() == 1);
}

ImageSource pad(KernelPlan& plan, const ImageSource& source, const Placings& placings, const Arithmetic& arithmetic,
                const DeviceFacts& device, int vector_width) {
    const Precision src = arithmetic.types.src;
    Shape sizes = source.view.sizes;
    StructArgument fields = {"Placings"};
    for (std::size_t i = 0; i < image_axes; ++i) {
        fields.add({sizes[i + 1], placings[i].lead, placings[i].spread});
        sizes[i + 1] = placings[i].size;
    }
    const TensorView dense = TensorView::dense(ElementType::f32, sizes);
    const BufferArgument padded = plan.add_scratch(static_cast<std::size_t>(dense.count() * word_bytes));
    const bool has_few_channels = dense.inner_size() < padding_width;
    const bool takes_vectors =
        vector_width > 1 && src == Precision::f32 && (!has_few_channels || source.view.type == ElementType::f32);

    Launch launch{.kernel = "pad_image"};
    launch.jit.type("INPUT_TYPE", source.view.type)
        .integer("ACTIVATION_GROUP", is_quantised(src) ? arithmetic.activation_group : 0)
        .integer("LARGEST_CODE", arithmetic.largest_code())
        .symbol("SOURCE_ROUNDING_0", rounding_function(src, arithmetic.scaled_src));
    if (arithmetic.shared_exponents) launch.jit.flag("SHARED_EXPONENTS", true);
    if (takes_vectors && has_few_channels) launch.jit.integer("FEW_CHANNELS", dense.inner_size());
    add_pixel_spans(launch, dense, device, takes_vectors ? padding_width : 1);
    launch.add({source.buffer, view_argument(source.view), fields, padded, extent_argument(dense)});
    plan.launches.push_back(std::move(launch));
    return {padded, dense};
}

std::int64_t depth_of(const KernelDesc& op) {
    return op.window().taps() * group_channels(op);
}

/// The output and the operands as [batches..., rows, N], with as many pixels in a run of rows as they all allow.
KernelDesc with_merged_pixels(KernelDesc op, const Walks& walks, bool splits_groups) {
    std::vector<TensorView*> views = {&op.output};
    for (std::size_t i = op.first_operand(); i < op.inputs.size(); ++i) views.push_back(&op.inputs[i]);
    for (TensorView* view : views) {
        for (std::size_t i = 0; i < image_axes; ++i)
            *view = view->sliced(i + 1, walks[i].first, walks[i].outputs, walks[i].period);
    }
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
        : tile_(tile), op_(op), device_(device), arithmetic_(float_arithmetic(op)) {}

    KernelPlan plan() && {
        const ImageSource image = padded_image();
        const std::optional<ImageSource> filters = unpacked_filters();
        for (const Walk& z : walks_along(tile_, op_, 0)) {
            for (const Walk& y : walks_along(tile_, op_, 1)) {
                for (const Walk& x : walks_along(tile_, op_, 2)) add_launch(image, filters, {z, y, x});
            }
        }
        return std::move(plan_);
    }

private:
    void add_launch(const ImageSource& image, const std::optional<ImageSource>& filters, const Walks& walks) {
        matrices_ = with_merged_pixels(op_, walks, splits_groups());
        depth_ = walks[0].taps * walks[1].taps * walks[2].taps * group_channels(op_);
        const TensorView pixels = patch_starts(image.view, walks);
        const auto [patch, in_filters] = one_patch(image.view, walks);
        const Halves halves = on_matrix_units() ? halved(image, patch) : Halves{image.buffer};
        Launch launch;
        launch.add({halves.image, view_argument(pixels)});
        if (filters) {
            launch.jit.file("DECODER", "formats/strided.cl").type("RIGHT_TYPE", filters->view.type);
            launch.add({filters->buffer, view_argument(filters->view)});
        } else {
            add_packed_filters(launch, op_.weights);
        }
        launch.add({static_cast<std::int32_t>(depth_)});
        add_output(launch, matrices_);
        launch.add({extent_argument(pixels), view_argument(patch), extent_argument(patch)});
        if (goes_by_phases(tile_, op_)) {
            launch.jit.flag("ONE_PHASE", true);
            launch.add({view_argument(in_filters)});
        }
        launch.jit.symbol("ACCUMULATOR_ROUNDING_0", rounding_function(arithmetic_.types.acc))
            .symbol("LEFT_T", on_matrix_units() ? "ushort" : "float");
        define_float_instructions(launch.jit, tile_.vector_width, device_);
        if (on_matrix_units()) {
            shape_matrix_launch(launch, halves);
        } else {
            shape_launch(launch, patch);
        }
        plan_.launches.push_back(std::move(launch));
    }

    bool on_matrix_units() const { return tile_.kernel == ConvolutionKernel::matrix; }
    bool splits_groups() const { return tile_.kernel != ConvolutionKernel::direct; }
    std::int64_t columns() const { return matrices_.output.inner_size(); }
    std::int64_t rows() const { return matrices_.output.inner_size(1); }
    std::int64_t tile_columns() const { return std::int64_t{tile_.vector_width} * tile_.vectors * tile_.side; }
    std::int64_t batches() const { return matrices_.output.block_count(2); }

    /// f32 with neighbouring channels, and with every tap inside it.
    ImageSource padded_image() {
        const ImageSource image = {input_buffer(0), op_.inputs[0]};
        Arithmetic arithmetic = arithmetic_;
        if (op_.left_is_constant()) arithmetic.types.src = Precision::f32;
        const Placings placings = placings_of(tile_, op_);
        bool is_ready = is_f32_with_neighbouring_channels(image.view) && arithmetic.types.src == Precision::f32;
        // halve_pixels.cl reads aligned vectors, which only a buffer of our own is sure to have.
        is_ready = is_ready && !on_matrix_units();
        for (std::size_t i = 0; i < image_axes; ++i) {
            const Placing& axis = placings[i];
            is_ready = is_ready && axis.lead == 0 && axis.spread == 1 && axis.size <= image.view.sizes[i + 1];
        }
        return is_ready ? image : pad(plan_, image, placings, arithmetic, device_, tile_.vector_width);
    }

    Halves halved(const ImageSource& image, const TensorView& patch) {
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

    TensorView patch_starts(const TensorView& image, const Walks& walks) const {
        TensorView starts = image.without_axis(image.rank() - 1);
        for (std::size_t i = 0; i < image_axes; ++i) {
            starts.sizes[i + 1] = walks[i].outputs;
            starts.strides[i + 1] *= walks[i].output_step;
        }
        if (splits_groups()) {
            starts.sizes.insert(starts.sizes.begin(), op_.window().groups);
            starts.strides.insert(starts.strides.begin(), group_channels(op_));
        }
        merge_axes({&starts}, 0);
        return starts;
    }

    /// Where its elements lie in the image, and at what depths in the filters.
    std::pair<TensorView, TensorView> one_patch(const TensorView& image, const Walks& walks) const {
        if (depth_ == 0) return {};
        const auto& axes = op_.window().axes;
        TensorView in_filters =
            TensorView::dense(ElementType::f32, {axes[0].taps, axes[1].taps, axes[2].taps, group_channels(op_)});
        TensorView patch;
        for (std::size_t i = 0; i < image_axes; ++i) {
            in_filters = in_filters.sliced(i, walks[i].first_tap, walks[i].taps, walks[i].period);
            patch.strides.push_back(walks[i].tap_step * image.strides[i + 1]);
            patch.offset += walks[i].first_place * image.strides[i + 1];
        }
        patch.sizes = in_filters.sizes;
        patch.strides.push_back(1);
        merge_axes({&patch, &in_filters}, 0);
        // The panel's runs have a stride of 1.
        if (tile_.kernel != ConvolutionKernel::panel || patch.inner_stride() == 1) return {patch, in_filters};
        return {patch.with_new_axis(patch.rank()), in_filters.with_new_axis(patch.rank())};
    }

    std::optional<ImageSource> unpacked_filters() {
        if (op_.has_weights()) return std::nullopt;
        ImageSource filters = {input_buffer(1), op_.inputs[1]};
        if (arithmetic_.types.src != Precision::f32 && !op_.right_is_constant()) {
            // As one line of N pixels with K channels.
            const Shape line = {1, 1, 1, op_.output.inner_size(), depth_of(op_)};
            filters = pad(plan_, {filters.buffer, filters.view.with_last_axes_swapped().broadcast_to(line)},
                          {Placing{}, Placing{}, Placing{line[3]}}, arithmetic_, device_, tile_.vector_width);
            filters.view = TensorView::dense(ElementType::f32, {line[3], line[4]}).with_last_axes_swapped();
        }
        return filters;
    }

    void shape_launch(Launch& launch, const TensorView& patch) const {
        launch.jit.integer("VEC", tile_.vector_width).integer("TILE_M", tile_.rows).integer("TILE_V", tile_.vectors);
        if (splits_groups()) launch.add({batches() / op_.window().groups});
        if (tile_.kernel == ConvolutionKernel::panel) shape_panel_launch(launch, patch);
        if (tile_.kernel == ConvolutionKernel::local) shape_local_launch(launch);
        if (tile_.kernel == ConvolutionKernel::direct) shape_direct_launch(launch);
    }

    /// Each share of the pixels reads all its filters, and each share of the columns all its pixels. So the cores share
    /// out the pixels, which the next layer then finds in their caches, unless the filters outweigh those.
    std::int64_t column_shares(std::int64_t cores) const {
        std::int64_t shares = 1;
        for (std::int64_t more = 2; more <= std::min(cores, columns() / tile_columns()); ++more) {
            const std::int64_t core_rows = rows() * shares / cores;
            if (cores % more == 0 && core_rows * (depth_ + columns()) < depth_ * columns() / shares) shares = more;
        }
        return shares;
    }

    void shape_panel_launch(Launch& launch, const TensorView& patch) const {
        const bool in_place = op_.has_weights() && op_.weights.codes == ElementType::f32;
        launch.kernel = "convolution_panel";
        launch.jit.integer("ITEM_ROWS", tile_.item_rows)
            .integer("PANEL_DEPTH", std::max(panel_elements / tile_columns(), least_panel_depth))
            .flag("IN_PLACE", in_place)
            .flag("IS_ONE_RUN", patch.block_count(1) == 1)
            .flag("PREFETCH", device_.kind == DeviceClass::cpu);

        // Neighbouring patches overlap, so each brings only a stride's pixels.
        std::int64_t row_elements = group_channels(op_);
        for (const WindowAxis& axis : op_.window().axes)
            row_elements *= op_.window().is_transposed ? 1 : std::min(axis.taps, axis.stride);
        const std::int64_t most_rows = std::clamp<std::int64_t>(
            cached_elements / (row_elements + std::clamp<std::int64_t>(columns(), 1, most_cached_columns)),
            in_place ? least_rows_in_place : least_rows_decoded, tile_.item_rows);
        const std::int64_t cores = device_.compute_units / std::gcd(device_.compute_units, batches());
        const std::int64_t across = column_shares(cores);
        const std::int64_t item_rows = even_share(rows(), most_rows, cores / across, tile_row_step);
        const std::int64_t item_columns = even_share(columns(), columns(), across, tile_columns());
        launch.add({static_cast<std::int32_t>(item_rows), static_cast<std::int32_t>(item_columns)});
        cover_output(launch, item_rows, item_columns);
        launch.items = Items::by_id;
        launch.groups = {launch.group_count(), 1, 1};
    }

    void shape_local_launch(Launch& launch) const {
        const std::int64_t block_rows = std::int64_t{tile_.rows} * tile_.side;
        launch.kernel = "convolution_local";
        launch.jit.integer("LANES", tile_.side).integer("SLICES", tile_.side);
        launch.group_size = {tile_.side, tile_.side, 1};
        launch.local_memory = (block_rows + tile_columns()) * (stage_depth + 2) * word_bytes;
        cover_output(launch, block_rows, tile_columns());
    }

    void shape_direct_launch(Launch& launch) const {
        const std::int64_t item_columns = tile_columns() * tile_.item_tiles;
        const std::int64_t item_rows =
            even_share(rows(), std::max(tile_.item_rows, tile_.rows), device_.compute_units, tile_.rows);
        launch.kernel = "convolution_direct";
        for (const std::int64_t size : {group_columns(op_), group_channels(op_), item_columns, item_rows})
            launch.add({static_cast<std::int32_t>(size)});
        if (tile_.vector_width == 1) launch.group_size[0] = plain_group_size(device_);
        cover_output(launch, item_rows, item_columns * launch.group_size[0]);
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
        launch.operations =
            2.0 * static_cast<double>(launch.group_count() * block_columns * block_rows) * static_cast<double>(depth_);
    }

    const ConvolutionTile& tile_;
    const KernelDesc& op_;
    const DeviceFacts& device_;
    Arithmetic arithmetic_;
    KernelPlan plan_;

    // Of the launch in hand.
    KernelDesc matrices_;
    std::int64_t depth_ = 0;
};

Shape padded_sizes(const ConvolutionTile& tile, const KernelDesc& op) {
    const Placings placings = placings_of(tile, op);
    return {op.inputs[0].sizes[0], placings[0].size, placings[1].size, placings[2].size, op.inputs[0].inner_size()};
}

/// In a double, since stated pads may overflow any integer.
double elements_of(const Shape& sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), 1.0,
                           [](double count, std::int64_t size) { return count * static_cast<double>(size); });
}

double pixels_of(const Shape& image) {
    return elements_of({image[1], image[2], image[3]});
}

}  // namespace

WhyNot why_not_padded(const KernelDesc& op, const Shape& sizes, ElementType type) {
    const double read = static_cast<double>(op.window().taps()) * pixels_of(op.output.sizes);
    if (elements_of(sizes) * bit_width(type) / 8 > harmless_bytes &&
        pixels_of(sizes) > most_padding * std::max(read, pixels_of(op.inputs[0].sizes)))
        return "its padded image would be almost all zeros that no tap reads";
    return std::nullopt;
}

ImageSource unpadded_image(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device, int vector_width) {
    const TensorView& image = op.inputs[0];
    if (is_f32_with_neighbouring_channels(image)) return {input_buffer(0), image};
    return pad(plan, {input_buffer(0), image},
               {Placing{image.sizes[1]}, Placing{image.sizes[2]}, Placing{image.sizes[3]}}, {}, device, vector_width);
}

void add_packed_filters(Launch& launch, WeightLayout layout) {
    // Floats have no scales, so their groups should not make programs differ.
    if (!layout.is_quantised()) layout.group = 0;
    add_packed_weights(launch, layout, 0);
}

std::int64_t even_share(std::int64_t count, std::int64_t most, std::int64_t takers, std::int64_t step) {
    if (count == 0) return step;
    return round_up(ceil_div(count, round_up(ceil_div(count, most), takers)), step);
}

WhyNot why_not_convolution(const ConvolutionTile& tile, const KernelDesc& op) {
    if (std::max({depth_of(op), op.inputs[0].inner_size(), op.output.inner_size()}) > largest_side)
        return fmt::format("K or a count of channels is above {}", largest_side);
    if (auto reason = why_not_padded(op, padded_sizes(tile, op), ElementType::f32)) return reason;
    if (tile.kernel == ConvolutionKernel::matrix && (group_channels(op) % scaled_run != 0 || depth_of(op) == 0))
        return fmt::format("groups of {} input channels fill no whole slices of {}", group_channels(op), scaled_run);
    if (tile.kernel == ConvolutionKernel::matrix && elements_of(padded_sizes(tile, op)) > most_halves)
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
