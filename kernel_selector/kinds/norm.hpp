// [..., L] -> [..., L], with an epilogue.
#pragma once

namespace keel {

struct NormParams {
    float epsilon = 0;
    bool subtract_mean = true;
    bool epsilon_inside_root = true;
    bool operator==(const NormParams&) const = default;
};

}  // namespace keel
