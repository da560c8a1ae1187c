#pragma once

#include <optional>
#include <string>
#include <vector>

#include "keel/element_type.hpp"

namespace keel {

/// An input or an output of a model.
struct Port {
    std::string name;                ///< the first of `names`
    std::vector<std::string> names;  ///< those of its tensor, or else that of its layer
    ElementType type = ElementType::f32;
    std::optional<Shape> shape;  ///< nothing, where even the rank depends on the input
};

}  // namespace keel
