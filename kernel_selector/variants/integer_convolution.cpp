#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "kernel_selector/variants/convolution_plan.hpp"
#include "kernel_selector/variants/families.hpp"
#include "kernel_selector/variants/pixels.hpp"

namespace keel {
namespace {

using Input = IntegerConvolutionInput;

enum class Kernel { panel, local, direct };

/// Rows are output pixels, and columns are output channels.
struct Tile {
    std::string_view suffix;
    Niche niche;
    Kernel kernel = Kernel::direct;
    Route DeviceFacts::* dot = nullptr;
    int vector_width = 1;
    int rows = 4;
    int vectors = 1;
    int side = 1;  ///< of a square work-group

    std::int64_t columns() const { return std::int64_t{vector_width} * vectors * side; }
};

constexpr Niche cpu = {.device = DeviceClass::cpu};
constexpr Niche gpu = {.device = DeviceClass::gpu};

using enum Kernel;

// clang-format off
constexpr Tile tiles[] = {
    {"vnni",     cpu, panel, &DeviceFacts::vnni, 16, 8, 2},
    {"avx2",     cpu, panel, &DeviceFacts::avx2, 8, 4, 2},
    {"vector8",  cpu, panel, nullptr, 8, 4, 2},
    {"direct",   {.device = DeviceClass::gpu, .most_size = 8}, direct, &DeviceFacts::dot, 1, 1, 1},
    {"direct",   {.device = DeviceClass::gpu, .without_dedicated_local_memory = true}, direct, &DeviceFacts::dot, 1, 4, 4},
    {"local",    gpu, local, &DeviceFacts::dot, 1, 4, 4, 16},
    {"local",    gpu, local, &DeviceFacts::dot, 1, 4, 4, 8},
    {"portable", {}},
};
// clang-format on

constexpr std::int64_t signed_zero = 128;
constexpr std::int64_t most_item_rows = 256;
constexpr std::int64_t most_item_columns = 64;  // a cache line of codes, which no two cores should share
constexpr std::int64_t least_items_per_core = 2;
constexpr std::int64_t panel_bytes = 18432;
constexpr int stage_quads = 16;
constexpr std::int64_t direct_group = 32;
constexpr int wide_copy = 16;
// Places within a patch have 32 bits.
constexpr double most_image_bytes = 0x1p32;

std::int64_t group_quads(const KernelDesc& op) {
    return ceil_div(group_channels(op), quad_codes);
}

/// Of the image that holds every tap, with whole quads for each group.
Shape padded_sizes(const KernelDesc& op) {
    Shape sizes = op.output.sizes;
    for (std::size_t i = 0; i < image_axes; ++i) {
        const WindowAxis& axis = op.window().axes[i];
        sizes[i + 1] = (sizes[i + 1] - 1) * axis.stride + axis.span();
    }
    sizes.back() = op.window().groups * group_quads(op) * quad_codes;
    return sizes;
}

/// The output and the operands as [batches..., rows, N], with as many pixels in a run of rows as they all allow.
KernelDesc as_matrices(KernelDesc op) {
    std::vector<TensorView*> views = {&op.output};
    for (std::size_t i = op.first_operand(); i < op.inputs.size(); ++i) views.push_back(&op.inputs[i]);
    merge_axes(views, 1);
    for (TensorView* view : views) {
        if (view->rank() == 1) *view = view->with_new_axis(0);
    }
    return op;
}

class IntegerPlanner {
public:
    IntegerPlanner(const Tile& tile, const KernelDesc& op, const DeviceFacts& device)
        : tile_(tile), op_(op), device_(device), matrices_(as_matrices(op)), image_(op.inputs[Input::image]) {}

    KernelPlan plan() && {
        if (!is_ready()) pad_image();
        Launch launch;
        add_image(launch);
        add_filters(launch);
        add_output(launch, matrices_);
        launch.jit.integer("VEC", tile_.vector_width)
            .integer("TILE_M", tile_.rows)
            .integer("TILE_V", tile_.vectors)
            .integer("NUMBER_BITS", 8)
            .flag("GIVES_SUMS", op_.output.type == ElementType::i32);
        if (tile_.dot != nullptr) define_route(launch.jit, device_.*tile_.dot);
        if (tile_.kernel == panel) shape_panels(launch);
        if (tile_.kernel == local) shape_local(launch);
        if (tile_.kernel == direct) shape_direct(launch);
        plan_.launches.push_back(std::move(launch));
        return std::move(plan_);
    }

private:
    std::int64_t columns() const { return matrices_.output.inner_size(); }
    std::int64_t rows() const { return matrices_.output.inner_size(1); }
    std::int64_t batches() const { return matrices_.output.block_count(2); }
    std::int64_t quads() const { return op_.window().taps() * group_quads(op_); }
    bool has_dense_quads() const { return image_.inner_stride() == 1 && group_channels(op_) % quad_codes == 0; }

    /// Whether the image can be read where it lies, as aligned words.
    bool is_ready() const {
        if (quads() == 0) return true;
        if (image_.type != ElementType::u8 || !has_dense_quads() || image_.offset % quad_codes != 0) return false;
        const Shape sizes = padded_sizes(op_);
        double reach = 0;
        for (std::size_t i = 0; i <= image_axes; ++i) {
            if (sizes[i] > image_.sizes[i] || (sizes[i] > 1 && image_.strides[i] % quad_codes != 0)) return false;
            if (i == 0) continue;
            const WindowAxis& axis = op_.window().axes[i - 1];
            if (axis.pad_begin != 0) return false;
            reach += static_cast<double>(axis.span() - 1) * static_cast<double>(std::abs(image_.strides[i]));
        }
        return reach < most_image_bytes;
    }

    void add_zero(Launch& launch) const {
        const TensorView& zero = op_.inputs[Input::zero];
        launch.jit.type("ZERO_TYPE", zero.type).flag("SIGNED_IMAGE", op_.inputs[Input::image].type == ElementType::i8);
        launch.add({input_buffer(Input::zero), zero.offset});
    }

    void pad_image() {
        const TensorView padded = TensorView::dense(ElementType::u8, padded_sizes(op_));
        const bool is_wide =
            device_.kind == DeviceClass::cpu && has_dense_quads() && padded.inner_size() % wide_copy == 0;
        StructArgument source = {"Source", {image_.sizes[1], image_.sizes[2], image_.sizes[3]}};
        for (const WindowAxis& axis : op_.window().axes) source.add({axis.pad_begin});
        source.add({group_channels(op_), group_quads(op_) * quad_codes});

        Launch launch{.kernel = "pad_codes"};
        launch.jit.flag("IS_DENSE", has_dense_quads()).flag("IS_ONE_QUAD", padded.inner_size() == quad_codes);
        add_pixel_spans(launch, padded, device_, is_wide ? wide_copy : static_cast<int>(quad_codes));
        launch.add({image_buffer_, view_argument(image_), source});
        add_zero(launch);
        image_buffer_ = plan_.add_scratch(static_cast<std::size_t>(padded.count()));
        image_ = padded;
        launch.add({image_buffer_, extent_argument(padded)});
        plan_.launches.push_back(std::move(launch));
    }

    /// IMAGE_PARAMS of common/codes.cl.
    void add_image(Launch& launch) const {
        TensorView pixels = {.sizes = {op_.output.sizes[0]},
                             .strides = {image_.strides[0] / quad_codes},
                             .offset = image_.offset / quad_codes};
        TensorView patch;
        for (std::size_t i = 0; i < image_axes; ++i) {
            const WindowAxis& axis = op_.window().axes[i];
            pixels.sizes.push_back(op_.output.sizes[i + 1]);
            pixels.strides.push_back(image_.strides[i + 1] / quad_codes * axis.stride);
            patch.sizes.push_back(axis.taps);
            patch.strides.push_back(image_.strides[i + 1] / quad_codes * axis.dilation);
        }
        patch.sizes.push_back(std::max<std::int64_t>(group_quads(op_), 1));
        patch.strides.push_back(1);
        merge_axes({&pixels}, 0);
        merge_axes({&patch}, 0);
        if (patch.inner_stride() != 1) patch = patch.with_new_axis(patch.rank());
        launch.add({image_buffer_, view_argument(pixels), extent_argument(pixels),
                    StructArgument{
                        "Patch",
                        {quads(), patch.inner_size(), patch.inner_size(1), patch.inner_size(2), patch.inner_stride(1),
                         patch.inner_stride(2), patch.inner_stride(3), group_quads(op_), group_columns(op_)}}});
        add_zero(launch);
    }

    void add_filters(Launch& launch) {
        const WeightLayout& weights = op_.weights;
        if (op_.has_weights()) {
            launch.jit.flag("STORED_ZEROS", weights.has_zero_points);
            launch.add({weights_buffer, StructArgument{"FilterLayout",
                                                       {weights.tile_bytes(), weights.scales_offset(),
                                                        weights.zeros_offset(), weights.shared_zero}}});
        } else {
            const TensorView& filters = op_.inputs[Input::filters];
            const TensorView& zeros = op_.inputs[Input::filter_zeros];
            launch.jit.integer("FILTER_FLIP", filters.type == ElementType::u8 ? signed_zero : 0);
            launch.add({input_buffer(Input::filters), input_buffer(Input::filter_zeros),
                        StructArgument{"FilterLayout",
                                       {filters.offset, filters.strides[0], filters.strides[1], group_channels(op_),
                                        zeros.offset, zeros.inner_stride()}}});
        }
        const bool has_zeros = !op_.has_weights() || weights.has_zero_points || weights.shared_zero != signed_zero;
        launch.jit.flag("IS_PACKED", op_.has_weights()).flag("FILTER_ZEROS", has_zeros);
        if (has_zeros) launch.add({sum_patches(), op_.output.block_count(1)});
    }

    BufferArgument sum_patches() {
        const TensorView sums = TensorView::dense(ElementType::i32, {op_.window().groups, op_.output.block_count(1)});
        const BufferArgument buffer = plan_.add_scratch(static_cast<std::size_t>(sums.count()) * sizeof(std::int32_t));
        Launch launch{.kernel = "patch_sums"};
        launch.jit.integer("VEC", 1);
        add_spans(launch, sums, device_, 1);
        launch.operations *= static_cast<double>(quads());
        add_image(launch);
        launch.add({sums.inner_size(), buffer});
        plan_.launches.push_back(std::move(launch));
        return buffer;
    }

    static void define_stride(Jit& jit, const std::string& name, const TensorView& view) {
        const std::int64_t stride = view.inner_size() == 1 ? 1 : view.inner_stride();
        jit.code("STRIDE_OF_" + name, stride == 0 || stride == 1 ? std::to_string(stride) : name + ".stride[0]");
    }

    /// Each share of the rows fills the panels again, so the cores first share out the columns.
    void shape_panels(Launch& launch) const {
        const std::int64_t cores = device_.compute_units;
        const std::int64_t least_shares = ceil_div(rows(), most_item_rows);
        std::int64_t item_columns = most_item_columns;
        const auto other_items = [&] { return ceil_div(columns(), item_columns) * batches(); };
        const auto is_too_wide = [&] {
            return other_items() * least_shares < least_items_per_core * cores ||
                   (op_.window().groups != 1 && group_columns(op_) % item_columns != 0);
        };
        while (item_columns > tile_.columns() && is_too_wide()) item_columns /= 2;
        const std::int64_t shares = round_up(least_shares, cores / std::gcd(cores, other_items()));
        const std::int64_t item_rows = round_up(ceil_div(rows(), shares), tile_.rows);

        launch.kernel = "integer_convolution_panel";
        launch.jit.integer("ITEM_ROWS", most_item_rows)
            .integer("ITEM_TILES", most_item_columns / tile_.columns())
            .integer("PANEL_QUADS", panel_bytes / quad_codes / tile_.columns());
        define_stride(launch.jit, "output_view", matrices_.output);
        for (std::size_t i = op_.first_operand(); i < op_.inputs.size(); ++i)
            define_stride(launch.jit, fmt::format("view{}", i - op_.first_operand()), matrices_.inputs[i]);
        launch.add({static_cast<std::int32_t>(item_rows), static_cast<std::int32_t>(item_columns / tile_.columns())});
        cover_output(launch, item_rows, item_columns);
        add_tickets(launch, launch.group_count(), device_);
    }

    void shape_local(Launch& launch) const {
        const std::int64_t side = tile_.side;
        launch.kernel = "integer_convolution_local";
        launch.jit.integer("SIDE", side).integer("STAGE_QUADS", stage_quads);
        launch.group_size = {side, side, 1};
        launch.local_memory = ((side * tile_.rows + tile_.columns()) * (stage_quads + 1) + side * side) * quad_codes;
        cover_output(launch, side * tile_.rows, tile_.columns());
    }

    void shape_direct(Launch& launch) const {
        launch.kernel = "integer_convolution_direct";
        if (!device_.has_dedicated_local_memory) launch.jit.flag("ONLY_SIGNED_DOTS", true);
        launch.group_size[0] = tile_.dot != nullptr ? direct_group : plain_group_size(device_);
        cover_output(launch, tile_.rows, tile_.columns() * launch.group_size[0]);
    }

    void cover_output(Launch& launch, std::int64_t block_rows, std::int64_t block_columns) const {
        launch.groups = {ceil_div(columns(), block_columns), ceil_div(rows(), block_rows), batches()};
        launch.operations = 2.0 * static_cast<double>(launch.group_count() * block_columns * block_rows) *
                            static_cast<double>(quads() * quad_codes);
    }

    const Tile& tile_;
    const KernelDesc& op_;
    const DeviceFacts& device_;
    KernelDesc matrices_;
    TensorView image_;
    BufferArgument image_buffer_ = input_buffer(Input::image);
    KernelPlan plan_;
};

WhyNot why_not_image(const KernelDesc& op) {
    const Shape sizes = padded_sizes(op);
    double bytes = 1;
    for (std::size_t i = 1; i < sizes.size(); ++i) bytes *= static_cast<double>(sizes[i]);
    if (bytes >= most_image_bytes) return "its padded image is too large for places of 32 bits";
    return why_not_padded(op, sizes, ElementType::u8);
}

WhyNot why_not_tile(const Tile& tile, const KernelDesc& op, const DeviceFacts& device) {
    if (tile.kernel == panel && tile.dot != nullptr) {
        if (auto reason = why_not_route(device.*tile.dot, tile.suffix)) return reason;
    }
    if (auto reason = tile.kernel == panel ? why_not_tickets(device) : std::nullopt) return reason;
    if (!op.has_weights() && (tile.dot != nullptr || tile.kernel == panel)) return "its filters are not packed";
    if (op.window().groups != 1 && group_columns(op) % tile.columns() != 0)
        return fmt::format("groups of {} output channels fill no whole tiles", group_columns(op));
    return why_not_image(op);
}

}  // namespace

void add_integer_convolution_variants(std::vector<Variant>& variants) {
    for (const Tile& tile : tiles) {
        variants.push_back({
            .name = fmt::format("integer_convolution_{}x{}_{}", tile.rows * tile.side, tile.columns(), tile.suffix),
            .op = OpKind::integer_convolution,
            .niche = tile.niche,
            .path = Path::integers,
            .why_not = [&tile](const KernelDesc& op,
                               const DeviceFacts& device) { return why_not_tile(tile, op, device); },
            .plan = [&tile](const KernelDesc& op,
                            const DeviceFacts& device) { return IntegerPlanner(tile, op, device).plan(); },
        });
    }
}

}  // namespace keel
