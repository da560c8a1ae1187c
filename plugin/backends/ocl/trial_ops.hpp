// The small ops on which a vendor kernel is tried: the op that wants the kernel, with other sizes.
#pragma once

#include "kernel_selector/variant.hpp"

namespace keel::ocl {

/// The first has sizes that cross a tile and a split. Each later one keeps more of the op's own sizes, since a program
/// may be specialised on those. Types, expressions, the order of strides and their alignment always stay.
std::vector<KernelDesc> trial_ops(const KernelDesc& op, const Niche& niche);

/// Whether an input has rows of blocks, whose strides count bytes. It is a view with those rows along its last axis.
std::optional<TensorView> rows_of_blocks(const KernelDesc& op, std::size_t input);

/// Of a buffer that holds such a view, and a margin after it.
std::size_t bytes_around(const TensorView& view, bool has_blocks = false);

}  // namespace keel::ocl
