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

}  // namespace keel
