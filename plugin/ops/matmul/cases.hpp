#pragma once

#include "ops/case.hpp"

namespace keel::check {

/// K is rounded up to whole groups.
Case random_fully_connected(const WeightFormat& format, Shape shape, const Promise& promise, Layout layout);
Case random_gemm(const Shape& batch, const Shape& shape, Layout left, Layout right,
                 ElementType right_type = ElementType::f32, const Promise& promise = {});

void add_hard_fully_connected_cases(std::vector<Case>& cases);
void add_hard_gemm_cases(std::vector<Case>& cases);

}  // namespace keel::check
