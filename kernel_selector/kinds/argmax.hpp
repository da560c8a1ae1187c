// [..., L] -> [..., 1]: the index of the element that ranks first.
#pragma once

#include "kernel_selector/kinds/top_k.hpp"

namespace keel {

struct ArgmaxParams : RankingParams {};

}  // namespace keel
