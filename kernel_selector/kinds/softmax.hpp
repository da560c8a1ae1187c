// [..., L], an optional mask [..., L], optional sinks [..., 1] -> [..., L].
#pragma once

namespace keel {

/// logit = scale * x + slope(head) * mask.
struct SoftmaxParams {
    float scale = 1;
    bool has_mask = false;
    bool has_sinks = false;
    float max_bias = 0;  ///< above 0, it gives ALiBi slopes. Heads are the third axis from the end
    bool operator==(const SoftmaxParams&) const = default;
};

}  // namespace keel
