#include "backends/ocl/device_packing.hpp"

#include <utility>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "kernel_selector/gpu/packing_plan.hpp"

namespace keel::ocl {
namespace {

/// A source whose columns lie between one another is uploaded whole, up to this many runs' worth.
constexpr std::int64_t most_runs_at_once = 8;

/// The bytes that hold a view of codes, and the same view in a copy of those.
struct Upload {
    std::int64_t first = 0;
    std::size_t bytes = 0;
    TensorView codes;
};

Upload upload_of(TensorView codes) {
    const std::int64_t bits = bit_width(codes.type);
    Shape sizes = codes.sizes;
    if (is_block(codes.type)) sizes.back() = block_format(codes.type).row_bytes(sizes.back());
    std::int64_t lowest = codes.offset;
    std::int64_t highest = codes.offset;
    for (std::size_t axis = 0; axis < codes.rank(); ++axis)
        (codes.strides[axis] < 0 ? lowest : highest) += (sizes[axis] - 1) * codes.strides[axis];
    const std::int64_t first = lowest * bits / 8;
    codes.offset -= first * 8 / bits;
    return {first, static_cast<std::size_t>(ceil_div((highest + 1) * bits, 8) - first), std::move(codes)};
}

TensorView columns_of(const cpu::WeightSource& source, std::int64_t first, std::int64_t count) {
    TensorView codes = source.codes;
    const std::int64_t width = std::exchange(codes.sizes[0], count);
    codes.offset += first / width * source.matrix_stride + first % width * codes.strides[0];
    return codes;
}

WeightLayout run_of(WeightLayout layout, std::int64_t first, std::int64_t most_columns) {
    layout.columns = std::min(most_columns, layout.columns - first);
    return layout;
}

std::int64_t bytes_before(const WeightLayout& layout, std::int64_t column) {
    return column / packed_columns * layout.tile_bytes();
}

std::int64_t columns_in(const WeightLayout& layout, std::int64_t bytes) {
    return std::max<std::int64_t>(bytes / layout.tile_bytes(), 1) * packed_columns;
}

}  // namespace

bool DevicePacker::reserve(std::unique_ptr<Buffer>& buffer, std::size_t bytes) try {
    if (buffer && buffer->size() >= bytes) return true;
    buffer.reset();
    if (bytes <= backend_.largest_buffer()) buffer = backend_.allocate(bytes);
    return buffer != nullptr;
} catch (const NoMemory&) {
    // The host needs no room on the device.
    return false;
}

void DevicePacker::run(Task& task, Buffer& packed) try {
    task.run(queue_, {.inputs = {codes_.get(), planes_.get()}, .output = &packed});
    queue_.finish();
} catch (...) {
    // An upload may still be reading the host's memory.
    queue_.finish();
    throw;
}

bool DevicePacker::pack(const cpu::WeightSource& source, const WeightLayout& layout, std::int64_t first_column,
                        Buffer& packed, std::size_t offset) {
    if (layout.columns == 0 || !has_packing_kernel({.layout = layout, .offset = static_cast<std::int64_t>(offset)}))
        return false;
    const auto upload_for = [&](std::int64_t first, std::int64_t most_columns) {
        return upload_of(columns_of(source, first_column + first, run_of(layout, first, most_columns).columns));
    };
    std::int64_t step = columns_in(layout, run_bytes_);
    if (2 * upload_for(0, step).bytes > upload_for(0, layout.columns).bytes) step = layout.columns;
    const std::size_t most_bytes = upload_for(0, step).bytes;
    if (most_bytes > static_cast<std::size_t>(most_runs_at_once * std::max(run_bytes_, layout.tile_bytes())))
        return false;

    const std::int64_t plane_bytes = is_block(layout.codes) ? 0 : layout.tile_bytes() - layout.scales_offset();
    std::vector<std::byte> planes;
    for (std::int64_t first = 0; first < layout.columns; first += step) {
        const Upload upload = upload_for(first, step);
        const PackingJob job{run_of(layout, first, step), upload.codes,
                             static_cast<std::int64_t>(offset) + bytes_before(layout, first)};
        const std::unique_ptr<Task> task = backend_.prepare_packing(plan_packing(job));
        if (!task && first > 0) fail("the kernel that packs weights is no longer there");
        if (!task) return false;
        planes.resize(static_cast<std::size_t>(job.layout.tiles() * plane_bytes));
        // No later run is larger than the first.
        if (!reserve(codes_, most_bytes) || !reserve(planes_, planes.size())) return false;
        if (!planes.empty()) cpu::pack_planes(source, job.layout, planes.data(), first_column + first);
        queue_.write(*codes_, 0, source.data + upload.first, upload.bytes);
        queue_.write(*planes_, 0, planes.data(), planes.size());
        run(*task, packed);
    }
    return true;
}

bool DevicePacker::pack_in_place(const WeightLayout& layout, Buffer& buffer, std::size_t offset) {
    if (!has_packing_kernel({.layout = layout, .offset = static_cast<std::int64_t>(offset)})) return false;
    const std::int64_t step = columns_in(layout, run_bytes_);
    for (std::int64_t first = 0; first < layout.columns; first += step) {
        const WeightLayout part = run_of(layout, first, step);
        const PackingJob job{part, cpu::rows_as_source(part.codes, part.columns, part.depth).codes,
                             static_cast<std::int64_t>(offset) + bytes_before(layout, first), true};
        const std::unique_ptr<Task> task = backend_.prepare_packing(plan_packing(job));
        if (!task && first > 0) fail("the kernel that packs weights is no longer there");
        if (!task || !reserve(codes_, part.bytes()) || !reserve(planes_, 0)) return false;
        run(*task, buffer);
    }
    return true;
}

}  // namespace keel::ocl
