// [..., reduced axes] -> [...].
#pragma once

namespace keel {

enum class Reduction { sum, mean, product, minimum, maximum, l1, l2 };

struct ReduceParams {
    Reduction reduction = Reduction::sum;
    bool operator==(const ReduceParams&) const = default;
};

}  // namespace keel
