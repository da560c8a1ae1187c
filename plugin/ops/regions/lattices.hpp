// The steps that every operation on regions shares: describing lattices of points, and sampling an image at them.
#pragma once

#include "ops/detection/boxes.hpp"

namespace keel {

/// Each of the first three has an x and a y.
struct Lattice {
    Quantity first;
    Quantity step = 0;
    Quantity count = 1;
    Quantity angle = 0;
};

/// Ends the calculation with the kernel's lattices. `images` is [..., 1].
TensorRef describe_lattices(Calculation& of, const Lattice& lattice, const TensorRef& images);

/// Data [N, C, H, W] with its channels next to each other, where that is worth a copy for so many lattices.
TensorRef ready_to_sample(Lowering& lowering, const TensorRef& data, std::int64_t lattices);

/// For data [N, C, H, W]. A point is inside from `before` the first pixel to `after` the last.
RegionSamplingParams sampling_of(const TensorRef& data, float before, float after);

/// The data as an output of `shape` sees it, where each of that output's axes steps through so many channels.
TensorRef channels_of(const TensorRef& data, const Shape& shape, const Shape& channel_steps);

/// Gives a dense tensor in the shape of `channels`. With an `operand`, each result is joined with it.
TensorRef sample_lattices(Lowering& lowering, const RegionSamplingParams& params, const TensorRef& channels,
                          const TensorRef& lattices, ScalarOp join = ScalarOp::same, const TensorRef& operand = {});

}  // namespace keel
