#include "ops/shape/shapes.hpp"

#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel {

std::vector<Shape> ShapeOf::output_shapes(const Values& inputs) const {
    return {{inputs[0].known_shape ? std::ssize(inputs[0].shape()) : dynamic_dim}};
}

void ShapeOf::lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const {
    for (const std::int64_t size : inputs[0].shape()) {
        if (wrap_integer(type_, size) != size) refuse("{} cannot hold the size {}", to_string(type_), size);
    }
    outputs[0].tensor = TensorRef::from_integers(storage_type(type_), outputs[0].shape(), inputs[0].shape());
}

}  // namespace keel
