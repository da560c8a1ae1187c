#include "frontends/openvino/model_file.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/input_file.hpp"
#include "base/limits.hpp"
#include "base/model_files.hpp"
#include "base/text.hpp"

namespace keel::ir {
namespace {

struct NestingCheck : pugi::xml_tree_walker {
    bool for_each(pugi::xml_node& /*node*/) override { return depth() < limits::nesting; }
};

void check_root(pugi::xml_document& document) {
    const pugi::xml_node net = document.child("net");
    if (!net) refuse("this is not an OpenVINO IR: its root is <{}>, not <net>", document.document_element().name());
    const auto version = parse_integer(net.attribute("version").value());
    if (version != 10 && version != 11)
        refuse("the IR version is '{}', and Keel reads 10 and 11", net.attribute("version").value());
    if (NestingCheck check; !document.traverse(check))
        refuse("it is nested too deeply: Keel reads {} levels", limits::nesting);
}

void parse(pugi::xml_document& document, const std::string& text, unsigned options) {
    const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size(), options);
    if (parsed) return check_root(document);
    const auto line = 1 + std::count(text.begin(), text.begin() + std::min(parsed.offset, std::ssize(text)), '\n');
    refuse("this is damaged, or is not the .xml of an OpenVINO IR: {} at line {}", lower_case(parsed.description()),
           line);
}

}  // namespace

pugi::xml_document read_document(const os::Path& xml, unsigned options) {
    const std::string text = read_input_file(xml, limits::xml_bytes, [&](std::string_view start) {
        refuse_other_formats(xml, start);
        if (starts_as_onnx(start)) refuse("this is an ONNX model, which Keel reads from a file and not from a stream");
    });
    pugi::xml_document document;
    in_context([&] { return xml.string(); }, [&] { parse(document, text, options); });
    return document;
}

pugi::xml_document read_document(const ModelInMemory& model, unsigned options) {
    if (model.xml.size() > limits::xml_bytes)
        refuse("{}: its XML has {} bytes, and Keel reads up to {}", model.name, model.xml.size(), limits::xml_bytes);
    pugi::xml_document document;
    in_context([&] { return model.name; }, [&] { parse(document, model.xml, options); });
    return document;
}

}  // namespace keel::ir
