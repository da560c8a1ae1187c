// [..., M, K], [..., K, N] -> [..., M, N], with an epilogue.
#pragma once

#include <cstdint>

#include "kernel_selector/kinds/norm.hpp"

namespace keel {

/// What a GEMM and a fully connected op share.
struct MatmulParams {
    /// Constants are never narrowed.
    bool left_is_constant = false;
    bool right_is_constant = false;

    /// A fully connected op can first norm its rows. A gain and a bias [..., K] follow input 0.
    bool normalises = false;
    bool has_gain = false;
    bool has_bias = false;
    NormParams norm;

    /// The weights are this many matrices of N columns, in whole tiles. The epilogue reads a result of each.
    int results = 1;

    /// With experts, the op's last own input [..., 1, 1] gives the right operand of each batch, and -1 gives zeros.
    std::int64_t experts = 0;
    std::int64_t expert_bytes = 0;  ///< from one to the next

    bool operator==(const MatmulParams&) const = default;
};

struct GemmParams : MatmulParams {};

}  // namespace keel
