// Priors, or anchors: the same boxes around each cell of a feature map.
#pragma once

#include <array>

#include "graph/operation.hpp"

namespace keel {

/// In pixels, around the centre of a cell.
struct Prior {
    float width = 0;
    float height = 0;
    float x = 0;
    float y = 0;
    bool is_cut = false;  ///< whether it ends at the image's edges
};

struct PriorGridAttributes {
    std::vector<Prior> priors;
    std::optional<std::array<float, 2>> steps;  ///< x and y. By default the cells share out the image
    float offset = 0.5F;                        ///< of a centre within its cell
    bool clips = false;
    std::array<float, 4> variances = {};

    bool is_relative = false;       ///< whether sizes and steps are shares of the image's height
    bool has_square_cells = false;  ///< whether the default step along x is that along y
};

/// The inputs are the height and width of the feature map, and those of the image. The output is a table that the host
/// fills: the corners of all priors as shares of the image, and then their variances.
OperationPtr make_prior_grid(const PriorGridAttributes& attributes);

/// A zero stands for the feature map's size, or for the step that shares out the image.
struct AnchorGridAttributes {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    float x_step = 0;
    float y_step = 0;
    bool is_flat = true;  ///< [H W A, 4], and not [H, W, A, 4]
};

/// The inputs are anchors [A, 4], a feature map and an image. A grid that is smaller than the map is followed by zeros.
OperationPtr make_anchor_grid(const AnchorGridAttributes& attributes);

}  // namespace keel
