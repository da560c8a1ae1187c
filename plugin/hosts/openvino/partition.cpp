#include "hosts/openvino/partition.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "graph/ops/shapes.hpp"
#include "hosts/openvino/translator.hpp"

namespace keel::openvino {
namespace {

using Side = Placement::Side;

constexpr std::string_view state_reason = "state, and the attention over it, stay with OpenVINO";

bool is_one_of(const ov::Node& node, std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, std::string_view(node.get_type_name())) != 0;
}

bool has_at_most(const Output& output, std::size_t elements) {
    return output.get_partial_shape().is_static() && ov::shape_size(output.get_shape()) <= elements;
}

bool is_like_a_shape(const Output& output) {
    return !output.get_element_type().is_real() && has_at_most(output, longest_shape);
}

/// The host narrows 64-bit integers between ops, but converts an input to floats whole.
bool makes_floats_of_a_wide_input(const ov::Node& node) {
    if (!is_one_of(node, {"Convert"}) || !is_one_of(*node.get_input_node_ptr(0), {"Parameter"})) return false;
    const ov::element::Type& from = node.get_input_element_type(0);
    return (from == ov::element::i64 || from == ov::element::u64) && node.get_output_element_type(0).is_real();
}

bool only_starts_variables(ov::Node& node) {
    const ov::NodeVector users = node.get_users();
    return !users.empty() &&
           std::ranges::all_of(users, [](const auto& user) { return is_one_of(*user, {"ReadValue"}); });
}

class Partitioner {
public:
    void place(const std::shared_ptr<ov::Node>& node) {
        Placement placement;
        placement.is_constant = !is_one_of(*node, {"Parameter", "ReadValue"});
        for (const Output& input : node->input_values()) {
            placement.last_region = std::max(placement.last_region, of(input).last_region);
            placement.first_reader = std::max(placement.first_reader, of(input).first_reader);
            placement.is_constant &= of(input).is_constant;
        }
        placement.holds_state = holds_state(*node);
        if (!is_one_of(*node, {"Parameter", "Result"})) {
            placement.reason =
                placement.holds_state || serves_state(*node) ? state_reason : why_not(node, placement.is_constant);
            if (placement.reason.empty())
                placement.side = placement.is_constant || computes_shapes(*node) ? Side::shared : Side::keel;
        }
        if (placement.side == Side::keel) placement.last_region = placement.first_reader;
        if (placement.side == Side::host) placement.first_reader = placement.last_region + 1;
        placements[node.get()] = std::move(placement);
    }

    Placements placements;

private:
    const Placement& of(const Output& output) const { return placements.at(output.get_node()); }

    bool reads_state(const ov::Node& node) const {
        return std::ranges::any_of(node.input_values(), [&](const Output& input) { return of(input).holds_state; });
    }

    bool holds_state(const ov::Node& node) const {
        if (is_one_of(node, {"ReadValue", "Assign"})) return true;
        const bool scales = is_one_of(node, {"Multiply"}) && has_at_most(node.input_value(1), 1);
        return reads_state(node) &&
               (scales || is_one_of(node, {"Gather", "Concat", "Unsqueeze", "Squeeze", "Broadcast", "Tile", "Reshape",
                                           "Transpose", "Slice", "StridedSlice", "Convert"}));
    }

    bool serves_state(ov::Node& node) const {
        if (is_one_of(node, {"MatMul"}) && of(node.input_value(1)).holds_state) return true;
        if (is_one_of(node, {"ScaledDotProductAttention", "ShapeOf"}) && reads_state(node)) return true;
        return !is_one_of(node, {"Constant"}) && only_starts_variables(node);
    }

    /// The shape of a tensor inside a region is read there, or the whole tensor would have to leave it.
    bool computes_shapes(ov::Node& node) const {
        if (is_one_of(node, {"ShapeOf"})) return of(node.input_value(0)).side != Side::keel;
        return std::ranges::all_of(node.input_values(), is_like_a_shape) &&
               std::ranges::all_of(node.outputs(), is_like_a_shape);
    }

    std::string why_not(const std::shared_ptr<ov::Node>& node, bool is_constant) {
        // A mark that cannot be read is an error, and no reason to run the node without it.
        marks_of(*node);
        const auto is_hosts_constant = [&](const Output& input) {
            return of(input).is_constant && of(input).side == Side::host;
        };
        if ((is_constant || is_one_of(*node, {"MatMul", "Gather", "Convolution", "GroupConvolution"})) &&
            std::ranges::any_of(node->input_values(), is_hosts_constant))
            return "it reads a constant in a form that Keel lacks";
        if (makes_floats_of_a_wide_input(*node)) return "OpenVINO would cut its input to 32 bits on the way to Keel";
        if (!node->get_control_dependencies().empty() || !node->get_control_dependents().empty())
            return "it has a control dependency";
        try {
            survey_.add_node(node);
            return {};
        } catch (const InputError& error) {
            return error.what();
        }
    }

    Translator survey_{""};
};

}  // namespace

Placements partition(const ov::NodeVector& ordered) {
    Partitioner partitioner;
    for (const auto& node : ordered) partitioner.place(node);
    return std::move(partitioner.placements);
}

}  // namespace keel::openvino
