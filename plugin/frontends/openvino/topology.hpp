// The layers of an IR file and the edges between them.
#pragma once

#include <pugixml.hpp>

#include <string>
#include <vector>

#include "base/terminal.hpp"

namespace keel::ir {

/// An output of a layer. Ports are counted by their position among their siblings, not by their ids.
struct Source {
    std::size_t layer = 0;
    std::size_t port = 0;
};

struct XmlLayer {
    pugi::xml_node xml;
    std::string name;
    std::string type;
    std::vector<Source> inputs;
    std::vector<pugi::xml_node> outputs;

    std::string_view version() const { return xml.attribute("version").as_string("opset1"); }
    std::string describe() const { return printable("node '" + name + "' (" + type + ")"); }
};

/// In the order of the file. `others` is how many layers the rest of the model has so far.
std::vector<XmlLayer> read_layers(const pugi::xml_node& net, std::size_t others);

/// The Parameters in the order of the file, then all that the Results and the variables need, each after its inputs.
std::vector<std::size_t> sort_layers(const std::vector<XmlLayer>& layers);

}  // namespace keel::ir
