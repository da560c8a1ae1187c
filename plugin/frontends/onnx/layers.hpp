// Standard ops, for the rules of their fused forms.
#pragma once

#include "frontends/onnx/call.hpp"
#include "ops/windows.hpp"

namespace keel::onnx {

/// Conv with the call's attributes, on its inputs 0 to 2, or on these values.
ValueId convolution(Call& call);
ValueId convolution(Call& call, ValueId image, ValueId filters, std::optional<ValueId> bias = std::nullopt);

/// The window that the call's attributes give these filters.
WindowAttributes window_of_filters(Call& call, ValueId filters);

/// The filters as a Convolution takes them, with an axis of groups where the call has more than one.
ValueId in_groups(Call& call, ValueId filters);

/// com.microsoft's Attention from Q, K and V side by side, with its mask, past and bias at these inputs.
void attend_projected(Call& call, ValueId all, std::size_t mask, std::size_t past_input, std::size_t bias);

/// Gemm with the call's attributes, on its inputs 0 to 2.
ValueId gemm(Call& call);

/// The call's AveragePool, on this value. The host's op on codes takes what a window reaches past the pads for pads
/// too.
ValueId average_pool(Call& call, ValueId image, bool counts_overhang = false);

/// The order of axes that moves the last to place 1, or back.
Shape channels_first(std::size_t rank);

/// Over the axes from `axis` on, with no gain and no bias.
ValueId layer_norm(Call& call, ValueId value, float epsilon, std::int64_t axis = -1);
ValueId rms_norm(Call& call, ValueId value, float epsilon, std::int64_t axis = -1);

/// The index of the first largest or smallest element. The axis stays, with size 1.
ValueId index_of_extreme(Call& call, ValueId value, std::int64_t axis, bool smallest);

}  // namespace keel::onnx
