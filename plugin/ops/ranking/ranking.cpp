// TopK, which is also how a model spells an argmax or a sort.
#include <algorithm>
#include <limits>

#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

/// The outputs are the values and their indices. The order is stable whether or not the layer asks for that.
class TopK : public Operation {
public:
    explicit TopK(const Layer& layer)
        : axis_(layer.integer("axis")),
          smallest_first_(layer.choice("mode", {"max", "min"}) == "min"),
          by_index_(layer.choice("sort", {"value", "index", "none"}) == "index"),
          index_type_(layer.choice("index_element_type", {"i32", "i64"}) == "i32" ? ElementType::i32
                                                                                  : ElementType::i64) {
        layer.require_integer(1);
        layer.ignore("stable");
    }

    ElementType type_of_output(std::size_t output, const Values& inputs) const override {
        return output == 0 ? inputs[0].type : index_type_;
    }
    bool reads_on_host(std::size_t input) const override { return input == 1; }
    bool only_moves_data() const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        Shape shape = inputs[0].shape();
        std::int64_t& size = shape[normalise_axis(axis_, shape.size())];
        if (index_type_ == ElementType::i32 && size > std::numeric_limits<std::int32_t>::max())
            refuse("i32 cannot index an axis of size {}", size);
        const std::int64_t wanted = inputs[1].has_data() ? inputs[1].integer() : dynamic_dim;
        if (inputs[1].has_data() && wanted < 0) refuse("k is {}, and cannot be negative", wanted);
        size = size == dynamic_dim || wanted == dynamic_dim ? dynamic_dim : std::min(size, wanted);
        return {shape, shape};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::size_t axis = normalise_axis(axis_, inputs[0].rank());
        const Shape& shape = outputs[0].shape();
        const auto rank = [&](const TensorRef& values, bool smallest_first) {
            TensorRef indices = lowering.allocate(index_type_, shape);
            lowering.emit({.params = ranking_params(shape[axis], {.smallest_first = smallest_first})},
                          {values.viewed(values.view.with_axis_last(axis))},
                          indices.viewed(indices.view.with_axis_last(axis)));
            return indices;
        };
        TensorRef indices = rank(inputs[0].tensor, smallest_first_);
        if (by_index_ && shape[axis] > 1) indices = gather_elements(lowering, indices, axis, rank(indices, true));
        outputs[0].tensor = gather_elements(lowering, inputs[0].tensor, axis, indices);
        outputs[1].tensor = indices;
    }

private:
    std::int64_t axis_;
    bool smallest_first_;
    bool by_index_;
    ElementType index_type_;
};

}  // namespace

void add_ranking_rules(LayerRules& rules) {
    rules["TopK"] = rule_for<TopK>(2, 2);
}

}  // namespace keel
