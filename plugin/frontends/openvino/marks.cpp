#include "frontends/openvino/marks.hpp"

#include <pugixml.hpp>
#include <sstream>

#include "frontends/openvino/model_file.hpp"
#include "frontends/openvino/reader.hpp"

namespace keel::ir {
namespace {

pugi::xml_node add_attribute(pugi::xml_node info, const char* name) {
    while (const pugi::xml_node old = info.find_child_by_attribute("attribute", "name", name)) info.remove_child(old);
    pugi::xml_node entry = info.append_child("attribute");
    entry.append_attribute("name") = name;
    entry.append_attribute("version") = "0";
    return entry;
}

}  // namespace

void write_marked_copy(const Graph& graph, const std::set<std::string>& layers, const os::Path& xml) {
    constexpr unsigned options = pugi::parse_default | pugi::parse_comments;
    pugi::xml_document document =
        graph.in_memory ? read_document(*graph.in_memory, options) : read_document(graph.path, options);
    pugi::xml_node net = document.child("net");
    // Version 10 has no marks, and what looks like one there must not come to life.
    const bool had_marks = net.attribute("version").as_int() != 10;
    net.attribute("version") = "11";
    for (pugi::xml_node layer : net.child("layers").children("layer")) {
        if (!had_marks) layer.remove_child("rt_info");
        if (!layers.contains(layer.attribute("name").value())) continue;
        const pugi::xml_node info = layer.child("rt_info") ? layer.child("rt_info") : layer.append_child("rt_info");
        add_attribute(info, "DisablePrecisionConversion").append_attribute("value") = "dynamic:f16";
        // The name that older releases know.
        add_attribute(info, "precise");
    }
    std::ostringstream marked;
    document.save(marked);
    const auto weights = graph.mapped_files.empty() ? std::span<const std::byte>() : graph.mapped_files[0]->bytes();
    std::vector<std::string_view> parts = {{reinterpret_cast<const char*>(weights.data()), weights.size()}};
    if (graph.in_memory) {
        for (const Tensor& part : graph.in_memory->weights)
            parts.emplace_back(static_cast<const char*>(part.data()), part.get_byte_size());
    }
    os::write_file(weights_beside(xml), parts);
    os::write_file(xml, {marked.view()});
}

}  // namespace keel::ir
