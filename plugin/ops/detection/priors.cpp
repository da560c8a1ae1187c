#include "ops/detection/priors.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "ops/detection/boxes.hpp"

namespace keel {
namespace {

class PriorGrid : public BoxOperation {
public:
    explicit PriorGrid(PriorGridAttributes attributes) : attributes_(std::move(attributes)) {}

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::f32;
    }
    bool reads_on_host(std::size_t /*input*/) const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        for (const Value& input : inputs) {
            require_shape(input, "sizes", {2});
            if (input.has_data() && std::ranges::min(input.integers()) < 1)
                refuse("its sizes must be positive, and are {}", shape_text(input.integers()));
        }
        const std::int64_t length = product_of(joined({inputs[0].sizes(), {std::ssize(attributes_.priors), 4}}));
        limits::check_table_length(length);
        return {{2, length}};
    }

    void lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const override {
        const Shape cells = inputs[0].integers();
        const std::vector<float> image = inputs[1].tensor.floats();
        const float unit = attributes_.is_relative ? image[0] : 1;
        const float y_share = image[0] / static_cast<float>(cells[0]);
        const float x_step = attributes_.steps              ? (*attributes_.steps)[0] * unit
                             : attributes_.has_square_cells ? y_share
                                                            : image[1] / static_cast<float>(cells[1]);
        const float y_step = attributes_.steps ? (*attributes_.steps)[1] * unit : y_share;

        std::vector<float> table;
        table.reserve(element_count(outputs[0].shape()));
        for (std::int64_t cell = 0; cell < cells[0] * cells[1]; ++cell) {
            const std::int64_t row = cell / cells[1];
            const float x = (static_cast<float>(cell % cells[1]) + attributes_.offset) * x_step;
            const float y = (static_cast<float>(row) + attributes_.offset) * y_step;
            for (const Prior& prior : attributes_.priors) {
                for (const float side : {-0.5F, 0.5F}) {
                    for (float corner : {(x + prior.x + side * prior.width * unit) / image[1],
                                         (y + prior.y + side * prior.height * unit) / image[0]}) {
                        if (attributes_.clips || (prior.is_cut && side < 0)) corner = std::max(corner, 0.0F);
                        if (attributes_.clips || (prior.is_cut && side > 0)) corner = std::min(corner, 1.0F);
                        table.push_back(corner);
                    }
                }
            }
        }
        for (std::int64_t i = 0; i < outputs[0].shape()[1]; ++i) table.push_back(attributes_.variances[i % 4]);
        outputs[0].tensor = float_list(table).viewed(TensorView::dense(ElementType::f32, outputs[0].shape()));
    }

private:
    PriorGridAttributes attributes_;
};

class AnchorGrid : public BoxOperation {
public:
    explicit AnchorGrid(const AnchorGridAttributes& attributes) : attributes_(attributes) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const std::int64_t anchors = require_shape(inputs[0], "anchors", {any, 4})[0];
        const Shape& map = require_shape(inputs[1], "feature map", {any, any, any, any});
        require_shape(inputs[2], "image", {any, any, any, any});
        if ((map[2] != any && attributes_.rows > map[2]) || (map[3] != any && attributes_.columns > map[3]))
            refuse("its grid of {} by {} is larger than the feature map {}", attributes_.rows, attributes_.columns,
                   shape_text(map));
        return {attributes_.is_flat ? Shape{product_of({map[2], map[3], anchors}), 4}
                                    : Shape{map[2], map[3], anchors, 4}};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        const std::int64_t rows = attributes_.rows != 0 ? attributes_.rows : inputs[1].shape()[2];
        const std::int64_t length = attributes_.columns != 0 ? attributes_.columns : inputs[1].shape()[3];
        const auto step = [&](float stated, std::size_t axis, std::int64_t cells) {
            return stated != 0 ? stated : static_cast<float>(inputs[2].shape()[axis]) / static_cast<float>(cells);
        };
        Calculation of(lowering);
        const Quantity centre = (of(with_axis(grid_of(rows, length), 2)) + 0.5) *
                                of(point(step(attributes_.x_step, 3, length), step(attributes_.y_step, 2, rows)));
        const TensorRef boxes =
            of.side_by_side({of(low_corner(inputs[0].tensor)) + centre, of(high_corner(inputs[0].tensor)) + centre});
        const TensorRef list = lowering.reshape(boxes, {boxes.view.block_count(1), 4});
        outputs[0].tensor =
            lowering.reshape(padded(lowering, list, 0, element_count(outputs[0].shape()) / 4, 0), outputs[0].shape());
    }

private:
    AnchorGridAttributes attributes_;
};

}  // namespace

OperationPtr make_prior_grid(const PriorGridAttributes& attributes) {
    return std::make_shared<PriorGrid>(attributes);
}

OperationPtr make_anchor_grid(const AnchorGridAttributes& attributes) {
    return std::make_shared<AnchorGrid>(attributes);
}

}  // namespace keel
