// [length] -> f32 [2]: the scale and the zero point with which u8 codes span the elements and 0.
// The scale is 1 where all are 0, and NaN where one is not finite. The zero point is then 0.
#pragma once

namespace keel {

struct CodeRangeParams {
    bool operator==(const CodeRangeParams&) const = default;
};

}  // namespace keel
