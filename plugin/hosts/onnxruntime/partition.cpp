#include "hosts/onnxruntime/partition.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "frontends/onnx/rules.hpp"
#include "frontends/onnx/translate.hpp"

namespace keel::ort {
namespace {

constexpr int no_region = -1;

struct Placement {
    NodeNumbers sources;
    NodeNumbers readers;
    bool is_constant = true;  ///< it depends on no input
    bool gives_output = false;
    int region = no_region;
};

class Partitioner {
public:
    Partitioner(const HostModel& model, const Names& outputs)
        : model_(model),
          graph_(model.proto.graph),
          outputs_(outputs.begin(), outputs.end()),
          nodes_(graph_.nodes.size()) {
        for (const auto* list : {&graph_.inputs, &graph_.value_info}) {
            for (const onnx::ValueInfo& info : *list) infos_[info.name] = info;
        }
        for (std::size_t id = 0; id < nodes_.size(); ++id) link(id);
    }

    Partition run(const NodeNumbers& taken) && {
        onnx::Survey survey = onnx::survey(model_.proto);
        result_.reasons = std::move(survey.reasons);
        for (const std::size_t id : taken) result_.reasons[id] = "another provider has it";
        for (auto& [name, info] : infos_) {
            const auto found = survey.values.find(name);
            if (found != survey.values.end() && found->second.known_shape) info.shape = found->second.known_shape;
        }
        bool is_settled = false;
        while (!is_settled) {
            leave_hosts_constants();
            place();
            result_.inputs.clear();
            is_settled = true;
            for (const NodeNumbers& region : result_.regions) is_settled &= stands_alone(region);
        }
        return std::move(result_);
    }

private:
    bool is_keels(std::size_t id) const { return result_.reasons[id].empty(); }

    void link(std::size_t id) {
        Placement& node = nodes_[id];
        for (const std::string& name : model_.reads[id]) {
            const auto source = producers_.find(name);
            if (source == producers_.end()) {
                node.is_constant &= graph_.initializers.contains(name);
                continue;
            }
            node.sources.push_back(source->second);
            node.is_constant &= nodes_[source->second].is_constant;
            nodes_[source->second].readers.push_back(id);
        }
        for (const std::string& name : graph_.nodes[id].outputs) {
            if (!name.empty()) producers_[name] = id;
            node.gives_output |= outputs_.contains(name);
        }
    }

    /// The host fuses a DequantizeLinear of weights into their reader, as Keel does.
    void leave_hosts_constants() {
        for (std::size_t id = nodes_.size(); id-- > 0;) {
            const Placement& node = nodes_[id];
            if (is_keels(id) && node.is_constant && !node.gives_output && !node.readers.empty() &&
                std::ranges::none_of(node.readers, [&](std::size_t reader) { return is_keels(reader); }))
                result_.reasons[id] = "it is a constant that only ONNX Runtime's nodes read";
        }
    }

    void place() {
        // For each node, the last region that it depends on or is in, and the first that can read it.
        std::vector<int> last(nodes_.size(), no_region);
        std::vector<int> first(nodes_.size(), 0);
        for (std::size_t id = 0; id < nodes_.size(); ++id) {
            for (const std::size_t source : nodes_[id].sources) {
                last[id] = std::max(last[id], last[source]);
                first[id] = std::max(first[id], first[source]);
            }
            if (is_keels(id)) {
                nodes_[id].region = last[id] = first[id];
            } else {
                nodes_[id].region = no_region;
                first[id] = last[id] + 1;
            }
        }
        // Weights stay packed only in the region of their reader.
        for (std::size_t id = nodes_.size(); id-- > 0;) {
            Placement& node = nodes_[id];
            if (!is_keels(id) || !node.is_constant || node.readers.empty()) continue;
            const auto region_of = [&](std::size_t reader) { return nodes_[reader].region; };
            node.region = std::max(node.region, region_of(std::ranges::min(node.readers, {}, region_of)));
        }
        std::map<int, NodeNumbers> regions;
        for (std::size_t id = 0; id < nodes_.size(); ++id) {
            if (is_keels(id)) regions[nodes_[id].region].push_back(id);
        }
        result_.regions.clear();
        for (auto& entry : regions) result_.regions.push_back(std::move(entry.second));
    }

    onnx::ModelProto model_of(const NodeNumbers& region) {
        onnx::ModelProto model{.opsets = model_.proto.opsets};
        onnx::GraphProto& graph = model.graph;
        std::set<std::string> known;
        std::set<std::string> read_outside = outputs_;
        for (const std::size_t id : region) {
            for (const std::size_t reader : nodes_[id].readers) {
                if (!std::ranges::binary_search(region, reader))
                    read_outside.insert(model_.reads[reader].begin(), model_.reads[reader].end());
            }
            for (const std::string& name : model_.reads[id]) {
                if (!known.insert(name).second) continue;
                if (const auto constant = graph_.initializers.find(name); constant != graph_.initializers.end()) {
                    graph.initializers.insert(*constant);
                } else {
                    graph.inputs.push_back(result_.inputs[name] = infos_.at(name));
                }
            }
            for (const std::string& name : graph.nodes.emplace_back(graph_.nodes[id]).outputs) {
                if (name.empty()) continue;
                known.insert(name);
                graph.value_info.push_back(infos_.at(name));
                if (read_outside.contains(name)) graph.outputs.push_back({name, infos_.at(name).data_type});
            }
        }
        return model;
    }

    /// A rule may need a constant that now comes from another region. Its node then stays with the host.
    bool stands_alone(const NodeNumbers& region) {
        const onnx::ModelProto model = model_of(region);
        try {
            if (model.graph.outputs.empty()) refuse("nothing reads its results");
            onnx::translate(model);
            return true;
        } catch (const InputError& error) {
            Names reasons = onnx::survey(model).reasons;
            if (std::ranges::all_of(reasons, &std::string::empty)) std::ranges::fill(reasons, error.what());
            for (std::size_t i = 0; i < region.size(); ++i) result_.reasons[region[i]] = std::move(reasons[i]);
            return false;
        }
    }

    const HostModel& model_;
    const onnx::GraphProto& graph_;
    const std::set<std::string> outputs_;
    std::vector<Placement> nodes_;
    std::unordered_map<std::string, std::size_t> producers_;
    std::unordered_map<std::string, onnx::ValueInfo> infos_;
    Partition result_;
};

void forget_sizes(std::vector<onnx::ValueInfo>& infos) {
    for (onnx::ValueInfo& info : infos) {
        if (info.shape) std::ranges::fill(*info.shape, dynamic_dim);
    }
}

std::size_t nodes_claimed(const Partition& parts) {
    return std::ranges::count_if(parts.reasons, &std::string::empty);
}

}  // namespace

Partition partition(const HostModel& model, const Names& outputs, const NodeNumbers& taken, bool is_body) {
    // The host checks only the model's inputs. The other sizes that it states are often those of an export's sample
    // batch, or of a loop's first turn. So they bind only where a rule cannot do without them.
    HostModel loose = model;
    forget_sizes(loose.proto.graph.value_info);
    if (is_body) forget_sizes(loose.proto.graph.inputs);
    Partition safe = Partitioner(loose, outputs).run(taken);
    if (nodes_claimed(safe) + taken.size() == safe.reasons.size()) return safe;
    Partition trusting = Partitioner(model, outputs).run(taken);
    return std::move(nodes_claimed(trusting) > nodes_claimed(safe) ? trusting : safe);
}

bool is_likely_taken_whole(const HostModel& model) {
    const onnx::GraphProto& graph = model.proto.graph;
    const auto has_rule = [](const onnx::NodeProto* node) { return onnx::rules().contains(onnx::full_type(*node)); };
    if (!std::ranges::all_of(all_nodes(graph), has_rule)) return false;
    // Within the whole graph, Keel finds most ranks that the host has not.
    const auto lacks_rank = [](const onnx::ValueInfo& input) { return input.container.empty() && !input.shape; };
    return std::ranges::any_of(graph.inputs, lacks_rank) || onnx::survey(model.proto).reasons.at(0).empty();
}

}  // namespace keel::ort
