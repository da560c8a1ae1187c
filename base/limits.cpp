#include "base/limits.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/view.hpp"

namespace keel::limits {

void check_shape(const Shape& shape) {
    if (shape.size() > axes) refuse("a shape of {} axes is more than the {} that Keel takes", shape.size(), axes);
    if (is_static(shape)) {
        element_count(shape);
        return;
    }
    Shape least = shape;
    std::ranges::replace(least, dynamic_dim, 1);
    element_count(least);
}

void check_table_length(std::int64_t length) {
    if (length > table_length)
        refuse("it needs a table of {} numbers, which is more than the {} that Keel makes", length, table_length);
}

}  // namespace keel::limits
