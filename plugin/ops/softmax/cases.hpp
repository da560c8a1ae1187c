#pragma once

#include "ops/case.hpp"

namespace keel::check {

Case random_softmax(const Shape& shape, Layout layout, ElementType type = ElementType::f32);

}  // namespace keel::check
