#include "audit/marked_copy.hpp"

#include "base/errors.hpp"
#include "frontends/openvino/marks.hpp"
#include "frontends/openvino/reader.hpp"

namespace keel::audit {
namespace {

/// OpenVINO runs the parts of a recognised norm or attention as nodes of their own, so each gets a mark.
std::set<std::string> layers_to_mark(const Graph& graph, const Plan& changes, const std::vector<Pass>& proofs) {
    std::set<std::string> names;
    for (const auto& [name, contract] : changes) {
        names.insert(name);
        for (const Pass& pass : proofs) {
            if (!pass.places.contains(name)) continue;
            const std::vector<std::string>& parts = pass.links[pass.places.at(name)].parts;
            names.insert(parts.begin(), parts.end());
        }
    }
    for (const Node& node : graph.nodes) {
        if (node.is_constant && !changes.contains(node.name)) names.erase(node.name);
    }
    return names;
}

}  // namespace

std::vector<os::Path> files_of_marked_copy(const os::Path& xml) {
    if (xml.extension() != ".xml") refuse("{}: the name of a marked copy ends in .xml", xml.string());
    return {xml, ir::weights_beside(xml)};
}

std::size_t write_marked_copy(const std::vector<Subject>& subjects, Plan changes, const std::vector<Pass>& proofs) {
    const Graph& graph = subjects[0].graph;
    const os::Path& xml = subjects[0].options.mark;
    // A mark widens more than a change does, which can move a fault to a neighbour.
    while (true) {
        subjects[0].progress("Auditing the marked copy");
        const std::set<std::string> marked = layers_to_mark(graph, changes, proofs);
        ir::write_marked_copy(graph, marked, xml);
        const Graph copy = ir::read(xml, {});
        std::vector<Pass> passes;
        for (const Subject& each : subjects) {
            passes.push_back(
                find_causes({copy, each.scenario, each.backend, each.settings, each.options}, {}, /*heals=*/true));
            add_changes(changes, passes.back().cures);
        }
        if (have_no_fault(passes)) return marked.size();
        if (layers_to_mark(graph, changes, proofs) == marked)
            fail("{}: marks alone do not repair this copy. Use a plan", xml.string());
    }
}

}  // namespace keel::audit
