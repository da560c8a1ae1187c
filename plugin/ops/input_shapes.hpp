// For shape rules.
#pragma once

#include "base/errors.hpp"
#include "ops/steps.hpp"

namespace keel {

/// Refuses an input that cannot have this shape, whose sizes may be dynamic.
inline void check_input_shape(const Value& input, const Shape& wanted, std::string_view name) {
    if (input.known_shape && !shapes_agree(input.shape(), wanted))
        refuse("its {} must have shape {}, not {}", name, shape_text(wanted), shape_text(input.shape()));
}

inline void check_one_number(const Shape& shape) {
    if (!common_size(product_of(shape), 1)) refuse("an input that must be one number has shape {}", shape_text(shape));
}

}  // namespace keel
