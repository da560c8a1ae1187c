#include "kernel_selector/lengths.hpp"

#include <set>

namespace keel {
namespace {

constexpr std::int64_t many_rows = 512;

// A GPU splits a long context, and joins the parts in another launch.
constexpr std::int64_t many_keys = 4096;

/// `axis` counts from the innermost.
void resize(TensorView& view, std::size_t axis, std::int64_t size) {
    while (view.rank() <= axis) view = view.with_new_axis(0);
    view.sizes[view.rank() - 1 - axis] = size;
}

KernelDesc with_rows(KernelDesc op, std::int64_t rows) {
    op = with_merged_axes(std::move(op));
    const bool had_one = op.output.inner_size(1) == 1;
    const auto give_rows = [&](TensorView& view, bool is_dense) {
        resize(view, 1, rows);
        // An axis of one has any stride.
        if (had_one) view.strides[view.rank() - 2] = is_dense ? view.inner_size() : 0;
        if (op.kind() == OpKind::fully_connected) std::fill(view.sizes.begin(), view.sizes.end() - 2, 1);
    };
    give_rows(op.output, true);
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
        if (i != 1 || op.kind() != OpKind::gemm) give_rows(op.inputs[i], i == 0);
    }
    return op;
}

KernelDesc with_queries(KernelDesc op, std::int64_t queries, std::int64_t keys) {
    resize(op.output, 1, queries);
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
        const bool is_table = op.attention().has_key_rows && i == key_rows_input(op);
        if (is_table || i >= op.first_operand()) resize(op.inputs[i], 0, keys);
        if (!is_table) resize(op.inputs[i], 1, i == 1 || i == 2 ? keys : queries);
    }
    return op;
}

std::set<std::int64_t> ends_of_ranges(OpKind kind) {
    std::set<std::int64_t> lengths = {1, many_rows};
    for (const Variant& variant : registry()) {
        for (const std::int64_t end : {variant.niche.least_size, variant.niche.most_size}) {
            if (variant.op == kind && end > 0 && end < Niche{}.most_size) lengths.insert(end);
        }
    }
    return lengths;
}

}  // namespace

bool has_other_lengths(const KernelDesc& op) {
    return (op.is_matmul() || op.kind() == OpKind::attention) && op.experts() == 0 && !op.promise.audited &&
           op.output.count() != 0;
}

std::vector<KernelDesc> at_other_lengths(const KernelDesc& op) {
    std::vector<KernelDesc> ops;
    for (const std::int64_t length : ends_of_ranges(op.kind())) {
        if (op.is_matmul()) {
            ops.push_back(with_rows(op, length));
        } else {
            for (const std::int64_t keys : {length, many_keys}) ops.push_back(with_queries(op, length, keys));
        }
    }
    return ops;
}

/// A CPU's default variants of one path add a row's products in the same order. tests/kernels holds them to it.
std::optional<Selection> select_stand_in(const KernelDesc& op, const Selection& selection, const DeviceFacts& device) {
    if (device.kind != DeviceClass::cpu || op.kind() != OpKind::fully_connected || op.promise.narrowest ||
        selection.source != "default")
        return std::nullopt;
    const Variant* const own = selection.variant;
    const Variant* const general = select(with_rows(op, many_rows), device).variant;
    if (general == nullptr || general == own || general->path != own->path ||
        general->niche.device != own->niche.device)
        return std::nullopt;
    Selection forced = select(op, device, {.forced = {general->name}});
    return forced.variant == general ? std::optional(std::move(forced)) : std::nullopt;
}

}  // namespace keel
