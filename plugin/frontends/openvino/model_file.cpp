#include "frontends/openvino/model_file.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/input_file.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace keel::ir {
namespace {

std::string extension_of(const os::Path& path) {
    return lower_case(path.extension().string());
}

/// Protobuf has no magic number, but ONNX starts with field 1, a small version, and then a field of text or a message.
bool starts_as_onnx(std::string_view start) {
    constexpr int wire_type_mask = 7;
    constexpr int length_delimited = 2;
    return start.size() > 2 && start[0] == '\x08' && start[1] > 0 && start[1] < ' ' &&
           (start[2] & wire_type_mask) == length_delimited;
}

/// Nothing, for a file that may be an IR.
std::string advice_for(const os::Path& path, std::string_view start) {
    const std::string extension = extension_of(path);
    if (start.starts_with("version https://git-lfs"))
        return "this is a Git LFS pointer, and not the file itself: fetch that with `git lfs pull`";
    if (start.starts_with("GGUF") || extension == ".gguf")
        return "this is a GGUF model, which Keel runs inside llama.cpp: set GGML_BACKEND_PATH to libggml-keel.so, and "
               "give llama.cpp the file (see docs/llama.md)";
    if (starts_as_onnx(start) || extension == ".onnx")
        return "this is an ONNX model, and Keel reads OpenVINO IR: convert it with `ovc MODEL.onnx`, which `pip "
               "install "
               "openvino` brings, and give the .xml";
    if (extension == ".safetensors")
        return "these are weights without a graph, and Keel reads OpenVINO IR: export the model with `optimum-cli "
               "export openvino`, and give the folder that it makes";
    if (extension == ".bin") return "a .bin holds only weights: give the model's .xml file";
    return {};
}

/// Optimum puts openvino_tokenizer.xml and openvino_detokenizer.xml beside the model.
bool is_tokenizer(const os::Path& path) {
    return lower_case(path.stem().string()).ends_with("tokenizer");
}

/// Sorted, and without the hidden ones that macOS leaves beside each file that it copies.
std::vector<os::Path> files_in(const os::Path& folder) {
    std::vector<os::Path> files;
    std::error_code error;
    std::error_code ignored;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
        if (!entry->is_directory(ignored) && !entry->path().filename().string().starts_with('.'))
            files.push_back(entry->path());
    }
    if (error) refuse("{}: cannot list the folder: {}", folder.string(), error.message());
    std::ranges::sort(files);
    return files;
}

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

os::Path find_xml(const os::Path& path) {
    if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) return path;
    const std::vector<os::Path> files = files_in(path);
    std::vector<os::Path> models;
    std::ranges::copy_if(files, std::back_inserter(models),
                         [](const os::Path& file) { return extension_of(file) == ".xml" && !is_tokenizer(file); });
    if (models.size() == 1) return models[0];
    if (models.empty()) {
        for (const os::Path& file : files) {
            if (const std::string advice = advice_for(file, {}); !advice.empty() && extension_of(file) != ".bin")
                refuse("{}: {}", file.string(), advice);
        }
        refuse("{}: this folder holds no model's .xml file", path.string());
    }
    std::vector<std::string> names;
    for (const os::Path& model : models) names.push_back(model.filename().string());
    refuse("{}: this folder holds {} models: give one of {}", path.string(), names.size(), join(names, ", "));
}

pugi::xml_document read_document(const os::Path& xml, unsigned options) {
    const std::string text = read_input_file(xml, limits::xml_bytes, [&](std::string_view start) {
        if (const std::string advice = advice_for(xml, start); !advice.empty()) refuse("{}", advice);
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
