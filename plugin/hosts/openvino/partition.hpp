// Decides which nodes of a model Keel takes, and in which region.
#pragma once

#include <openvino/core/model.hpp>

#include <unordered_map>

namespace keel::openvino {

struct Placement {
    /// A `shared` node is a constant or arithmetic on shapes. Whoever needs it computes it, so it splits no region.
    enum class Side { host, shared, keel };
    Side side = Side::host;
    std::string reason;  ///< why it stays with OpenVINO. Empty for the model's inputs and results

    int region = -1;       ///< its region, where Keel takes it
    int last_region = -1;  ///< its region, or else the last that it depends on
    int first_reader = 0;  ///< the first region that can read it

    bool is_constant = false;
    bool starts_variable = false;  ///< it and its whole region compute only the first value of one variable
    bool holds_state = false;      ///< it is a variable, or a rearrangement of one
};
using Placements = std::unordered_map<const ov::Node*, Placement>;

/// Each node goes into the first region that can have its inputs, which gives the fewest regions and no cycle.
Placements partition(const ov::NodeVector& ordered);

}  // namespace keel::openvino
