#include "hosts/openvino/partition.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/errors.hpp"
#include "hosts/openvino/translator.hpp"
#include "ops/shape/shapes.hpp"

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

/// The CPU plugin moves the nodes that serve only the first value of one variable into a body, which it runs only after
/// a reset. It fails where one of them, or a node that they read, has several outputs, as most regions have.
struct Starts {
    std::unordered_map<const ov::Node*, const ov::Node*> served;  ///< the ReadValue of each such node
    std::unordered_set<const ov::Node*> read;                     ///< the other nodes that they read
};

/// `placements` tell which nodes are shared. Regions take copies of those, so their other readers do not count.
Starts find_starts(const ov::NodeVector& ordered, const Placements& placements) {
    Starts starts;
    const auto served_by = [&](const std::shared_ptr<ov::Node>& user) -> const ov::Node* {
        if (is_one_of(*user, {"ReadValue"})) return user.get();
        const auto found = starts.served.find(user.get());
        return found != starts.served.end() ? found->second : nullptr;
    };
    const auto leads_to_start = [&](const std::shared_ptr<ov::Node>& user) {
        return served_by(user) != nullptr ||
               (starts.read.contains(user.get()) && placements.at(user.get()).side == Side::shared);
    };
    for (auto node = ordered.rbegin(); node != ordered.rend(); ++node) {
        ov::NodeVector users = (*node)->get_users();
        std::erase_if(users, [&](const auto& user) { return !placements.contains(user.get()); });
        if (std::ranges::none_of(users, leads_to_start)) continue;
        const ov::Node* variable = served_by(users[0]);
        if (variable != nullptr &&
            std::ranges::all_of(users, [&](const auto& user) { return served_by(user) == variable; })) {
            starts.served[node->get()] = variable;
        } else {
            starts.read.insert(node->get());
        }
    }
    return starts;
}

class Partitioner {
public:
    explicit Partitioner(Starts starts) : starts_(std::move(starts)) {}

    void place(const std::shared_ptr<ov::Node>& node) {
        Placement placement;
        placement.is_constant = !is_one_of(*node, {"Parameter", "ReadValue"}) && !is_random(*node);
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
        if (placement.side == Side::keel && starts_.read.contains(node.get())) {
            placement.side = Side::host;
            placement.reason = state_reason;
        }
        placement.starts_variable = placement.side == Side::keel && starts_.served.contains(node.get());
        if (placement.side == Side::host || placement.starts_variable) {
            placement.first_reader = placement.last_region + 1;
        } else if (placement.side == Side::keel) {
            placement.region = placement.last_region = placement.first_reader;
        }
        placements[node.get()] = std::move(placement);
    }

    /// The first value of each variable gets a region of its own, numbered after the others.
    void number_starts(const ov::NodeVector& ordered) {
        int last = -1;
        for (const auto& entry : placements) last = std::max(last, entry.second.region);
        std::unordered_map<const ov::Node*, int> regions;
        for (const auto& node : ordered) {
            Placement& placement = placements.at(node.get());
            if (!placement.starts_variable) continue;
            const auto [entry, is_new] = regions.try_emplace(starts_.served.at(node.get()), last + 1);
            if (is_new) ++last;
            placement.region = entry->second;
        }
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
        // This throws on a bad precision mark, which must not just leave the node with OpenVINO.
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
            translator_.add_node(node);
            return {};
        } catch (const InputError& error) {
            return error.what();
        }
    }

    Starts starts_;
    Translator translator_{""};
};

Placements place_all(const ov::NodeVector& ordered, Starts starts) {
    Partitioner partitioner(std::move(starts));
    for (const auto& node : ordered) partitioner.place(node);
    partitioner.number_starts(ordered);
    return std::move(partitioner.placements);
}

}  // namespace

Placements partition(const ov::NodeVector& ordered) {
    Placements placements = place_all(ordered, {});
    Starts starts = find_starts(ordered, placements);
    if (starts.served.empty() && starts.read.empty()) return placements;
    return place_all(ordered, std::move(starts));
}

}  // namespace keel::openvino
