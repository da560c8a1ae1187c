// Matmuls and attention have a variant for each range of lengths. These tell which programs a model will come to need.
#pragma once

#include "kernel_selector/selector.hpp"

namespace keel {

bool has_other_lengths(const KernelDesc& op);

/// The op with a count of rows or queries from each range that a variant has. Only its plans are of use: the views keep
/// their strides.
std::vector<KernelDesc> at_other_lengths(const KernelDesc& op);

/// The variant for many rows, where that is not the selected one and gives the same bits.
std::optional<Selection> select_stand_in(const KernelDesc& op, const Selection& selection, const DeviceFacts& device);

}  // namespace keel
