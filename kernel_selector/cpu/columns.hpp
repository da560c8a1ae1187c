// The host side of kernels_cl/cpu/columns.cl.
#pragma once

#include <fmt/core.h>

#include "kernel_selector/variants/common.hpp"

namespace keel {

/// Fewer than this leave most lanes idle.
inline constexpr std::int64_t least_columns = 4;
inline constexpr std::int64_t columns_per_item = 32;

/// The constants and the launch's size, for blocks of columns that are each `rows` long.
inline void add_columns(Launch& launch, int vector_width, std::int64_t blocks, std::int64_t columns,
                        std::int64_t rows) {
    constexpr double operations_per_element = 8;
    launch.jit.integer("VEC", vector_width).integer("ITEM_COLUMNS", columns_per_item);
    launch.items = Items::by_id;
    launch.groups[0] = blocks * ceil_div(columns, columns_per_item);
    launch.operations =
        static_cast<double>(launch.groups[0] * columns_per_item) * static_cast<double>(rows) * operations_per_element;
}

inline void add_column_variants(std::vector<Variant>& variants, OpKind op, WhyNot (*why_not)(const KernelDesc&),
                                KernelPlan (*plan)(int vector_width, const KernelDesc&, const DeviceFacts&)) {
    for (const int width : {16, 8}) {
        variants.push_back({
            .name = fmt::format("{}_columns{}", to_string(op), width),
            .op = op,
            .niche = {.device = DeviceClass::cpu, .vector_width = width == 8 ? 0 : width},
            .why_not = [=](const KernelDesc& desc, const DeviceFacts&) { return why_not(desc); },
            .plan = [=](const KernelDesc& desc, const DeviceFacts& device) { return plan(width, desc, device); },
        });
    }
}

}  // namespace keel
