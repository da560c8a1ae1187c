// The region pass. It compiles every region before it changes the model.
#include <openvino/op/util/shape_of_base.hpp>

#include <algorithm>

#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "hosts/openvino/constants.hpp"
#include "hosts/openvino/op.hpp"
#include "hosts/openvino/partition.hpp"
#include "keel/openvino.hpp"

namespace keel::openvino {
namespace {

using Side = Placement::Side;

struct Region {
    ov::NodeVector members;
    std::vector<Output> outputs;  ///< in the model's order, so that a saved region is the same in every process
    std::vector<Output> inputs;
    std::shared_ptr<Definition> definition;
};

Properties own_properties(const ov::Model& model) {
    Properties properties;
    if (!model.has_rt_info("runtime_options")) return properties;
    for (const auto& [name, value] : model.get_rt_info<ov::AnyMap>("runtime_options"))
        properties[name] = value.as<std::string>();
    return properties;
}

void check_fallback_names(const ov::Model& model, const Settings& settings) {
    const ov::NodeVector nodes = model.get_ops();
    for (const std::string& name : settings.fallback_nodes) {
        const auto is_named = [&](const auto& node) {
            return is_named_by({.name = node->get_friendly_name(), .type = node->get_type_name()}, name);
        };
        if (std::ranges::none_of(nodes, is_named))
            refuse("KEEL_FALLBACK names '{}', and the model has no such node or type", name);
    }
}

class Offload {
public:
    Offload(ov::Model& model, std::shared_ptr<Engine> engine)
        : ordered_(model.get_ordered_ops()), placements_(partition(ordered_)), engine_(std::move(engine)) {
        check_plan();
        for (std::size_t i = 0; i < ordered_.size(); ++i) {
            order_[ordered_[i].get()] = i;
            const Placement& placement = placements_.at(ordered_[i].get());
            if (placement.side == Side::keel) regions_[placement.region].members.push_back(ordered_[i]);
        }
        find_outputs();
        for (auto& [number, region] : regions_) compile(number, region);
    }

    Report apply() && {
        Report report;
        for (const auto& [number, region] : regions_) {
            if (!region.definition) continue;
            Report::Region& taken = report.regions.emplace_back(Report::Region{name_of(number)});
            for (const auto& node : region.members) taken.nodes.push_back(node->get_friendly_name());
            replace(region, taken.name);
        }
        for (const auto& node : ordered_) {
            const std::string& reason = placements_.at(node.get()).reason;
            if (!reason.empty()) report.left.push_back({node->get_friendly_name(), node->get_type_name(), reason});
        }
        return report;
    }

private:
    static std::string name_of(int number) { return fmt::format("KeelRegion_{}", number); }

    void check_plan() const {
        std::set<std::string_view> names;
        for (const auto& node : ordered_) names.insert(node->get_friendly_name());
        for (const auto& entry : engine_->host.plan) {
            if (!names.contains(entry.first))
                refuse("KEEL_PLAN: node '{}': the model has no node of this name", printable(entry.first));
        }
    }

    /// The nodes, and the shared ones that they need, in the model's order.
    ov::NodeVector with_shared(ov::NodeVector nodes) const {
        std::set<const ov::Node*> seen;
        for (std::size_t i = 0; i < nodes.size(); ++i) {
            for (const Output& input : nodes[i]->input_values()) {
                if (placements_.at(input.get_node()).side == Side::shared && seen.insert(input.get_node()).second)
                    nodes.push_back(input.get_node_shared_ptr());
            }
        }
        std::ranges::sort(nodes, {}, [&](const auto& node) { return order_.at(node.get()); });
        return nodes;
    }

    void find_outputs() {
        const auto note_inputs_of = [&](const ov::NodeVector& nodes, int own) {
            for (const auto& node : with_shared(nodes)) {
                for (const Output& input : node->input_values()) {
                    const Placement& source = placements_.at(input.get_node());
                    if (source.side == Side::keel && source.region != own)
                        regions_.at(source.region).outputs.push_back(input);
                }
            }
        };
        ov::NodeVector hosts;
        std::ranges::copy_if(ordered_, std::back_inserter(hosts),
                             [&](const auto& node) { return placements_.at(node.get()).side == Side::host; });
        note_inputs_of(hosts, -1);
        for (const auto& [number, region] : regions_) note_inputs_of(region.members, number);
        for (auto& [number, region] : regions_) {
            std::ranges::sort(region.outputs, {}, [&](const Output& output) {
                return std::pair(order_.at(output.get_node()), output.get_index());
            });
            region.outputs.erase(std::ranges::unique(region.outputs).begin(), region.outputs.end());
        }
    }

    /// With the plan's entry, which a saved region must keep.
    Contract contract_of(const ov::Node& node) const {
        const auto planned = engine_->host.plan.find(node.get_friendly_name());
        return combine(marks_of(node), planned != engine_->host.plan.end() ? planned->second : Contract());
    }

    /// A region that Keel refuses stays with OpenVINO. It reads the same tensors there, so no other region changes.
    void compile(int number, Region& region) try {
        if (engine_->declines) refuse("there is no usable OpenCL device");
        const auto gives_floats = [](const auto& node) { return node->get_output_element_type(0).is_real(); };
        const auto uses_floats = [&](const auto& node) {
            return gives_floats(node) ||
                   (node->get_input_element_type(0).is_real() && !ov::is_type<ov::op::util::ShapeOfBase>(node));
        };
        if (std::ranges::none_of(region.members, uses_floats))
            refuse("its region has no floats, and is not worth the trip to the device");

        if (placements_.at(region.members[0].get()).starts_variable && region.outputs.size() != 1)
            refuse("OpenVINO computes the first value of a variable only from ops with one output");

        BodyBuilder body;
        for (const auto& node : with_shared(region.members)) {
            const auto constant = ov::as_type_ptr<ov::op::v0::Constant>(node);
            body.add(node, contract_of(*node), constant ? owned_copy(*constant) : nullptr);
        }
        region.inputs = body.sources;
        std::vector<ov::PartialShape> shapes;
        for (const Output& output : region.outputs) shapes.push_back(output.get_partial_shape());
        const auto definition =
            std::make_shared<Definition>(engine_, name_of(number), body.finish(region.outputs), std::move(shapes));
        definition->program({}, {});
        region.definition = definition;
    } catch (const InputError& error) {
        for (const auto& node : region.members) placements_.at(node.get()).reason = error.what();
    }

    void replace(const Region& region, const std::string& name) {
        ov::OutputVector inputs;
        for (const Output& input : region.inputs)
            inputs.push_back(replaced_.contains(input) ? replaced_.at(input) : input);
        for (const Output& output : region.outputs) inputs.push_back(witness(output.get_element_type()));
        const auto op = std::make_shared<Op>(inputs, region.definition);
        op->set_friendly_name(name);
        std::size_t index = 0;
        for (const Output& output : region.outputs) {
            const Output taken = replaced_[output] = op->output(index++);
            taken.get_tensor().set_names(output.get_names());
            for (const auto& reader : output.get_target_inputs()) reader.replace_source_output(taken);
        }
    }

    ov::NodeVector ordered_;
    Placements placements_;
    std::shared_ptr<Engine> engine_;
    std::unordered_map<const ov::Node*, std::size_t> order_;
    std::map<int, Region> regions_;
    std::map<Output, Output> replaced_;
};

}  // namespace

extern "C" KEEL_API void keel_offload_regions(ov::Model* model, const std::string& device, const Properties& properties,
                                              Report& report) {
    Settings settings = read_settings(properties, own_properties(*model));
    check_fallback_names(*model, settings);
    report = Offload(*model, Engine::create(device, std::move(settings))).apply();
    if (!report.regions.empty()) own_constants(*model);
}

}  // namespace keel::openvino
