#include "frontends/onnx/order.hpp"

#include <set>
#include <string_view>
#include <unordered_map>

#include "base/errors.hpp"

namespace keel::onnx {
namespace {

using Names = std::set<std::string_view>;

/// Its inputs, and what its graphs read from outside.
Names names_read(const NodeProto& node) {
    Names names(node.inputs.begin(), node.inputs.end());
    for (const auto& attribute : node.attributes) {
        const auto* graph = std::get_if<std::shared_ptr<const GraphProto>>(&attribute.second);
        if (graph == nullptr) continue;
        Names inside;
        for (const NodeProto& inner : (*graph)->nodes) inside.merge(names_read(inner));
        for (const ValueInfo& output : (*graph)->outputs) inside.insert(output.name);
        for (const ValueInfo& input : (*graph)->inputs) inside.erase(input.name);
        for (const auto& initializer : (*graph)->initializers) inside.erase(initializer.first);
        for (const NodeProto& inner : (*graph)->nodes) {
            for (const std::string& output : inner.outputs) inside.erase(output);
        }
        names.merge(inside);
    }
    names.erase("");
    return names;
}

}  // namespace

std::vector<std::size_t> running_order(const std::vector<NodeProto>& nodes) {
    std::unordered_map<std::string_view, std::size_t> producers;
    for (std::size_t place = 0; place < nodes.size(); ++place) {
        for (const std::string& output : nodes[place].outputs) producers.emplace(output, place);
    }
    enum class State { unseen, open, placed };
    std::vector<State> states(nodes.size());
    std::vector<std::size_t> order;
    std::vector<std::pair<std::size_t, Names>> path;
    const auto enter = [&](std::size_t place, std::string_view by) {
        if (states[place] == State::open) refuse("tensor '{}' is computed from itself", by);
        if (states[place] == State::placed) return;
        states[place] = State::open;
        path.emplace_back(place, names_read(nodes[place]));
    };
    for (std::size_t root = 0; root < nodes.size(); ++root) {
        for (enter(root, {}); !path.empty();) {
            auto& [place, waiting] = path.back();
            if (waiting.empty()) {
                states[order.emplace_back(place)] = State::placed;
                path.pop_back();
            } else if (const auto found = producers.find(waiting.extract(waiting.begin()).value());
                       found != producers.end()) {
                enter(found->second, found->first);
            }
        }
    }
    return order;
}

}  // namespace keel::onnx
