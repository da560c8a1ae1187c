#include "base/model_files.hpp"

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/os_files.hpp"
#include "base/text.hpp"

namespace keel {
namespace {

std::string extension_of(const os::Path& path) {
    return lower_case(path.extension().string());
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

}  // namespace

/// Protobuf has no magic number, but ONNX starts with field 1, a small version, and then a field of text or a message.
bool starts_as_onnx(std::string_view start) {
    constexpr int wire_type_mask = 7;
    constexpr int length_delimited = 2;
    return start.size() > 2 && start[0] == '\x08' && start[1] > 0 && start[1] < ' ' &&
           (start[2] & wire_type_mask) == length_delimited;
}

bool is_onnx(const os::Path& path) {
    if (extension_of(path) == ".onnx") return true;
    // What is read from a pipe is gone.
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
    std::array<char, 3> start{};
    return starts_as_onnx({start.data(), std::fread(start.data(), 1, start.size(), os::open_for_reading(path).get())});
}

void refuse_lfs_pointer(std::string_view start) {
    if (start.starts_with("version https://git-lfs"))
        refuse("this is a Git LFS pointer, and not the file itself: fetch that with `git lfs pull`");
}

void refuse_other_formats(const os::Path& path, std::string_view start) {
    const std::string extension = extension_of(path);
    refuse_lfs_pointer(start);
    if (start.starts_with("GGUF") || extension == ".gguf") {
        refuse(
            "this is a GGUF model, which Keel runs inside llama.cpp: set GGML_BACKEND_PATH to libggml-keel.so, and "
            "give llama.cpp the file (see docs/llama.md)");
    }
    if (extension == ".safetensors") {
        refuse(
            "these are weights without a graph: export the model with `optimum-cli export openvino`, and give the "
            "folder that it makes");
    }
    if (extension == ".ort") refuse("this is ONNX Runtime's own format: give the .onnx file that it was made from");
    if (extension == ".onnx_data" || extension == ".data")
        refuse("this holds only weights: give the model's .onnx file");
    if (extension == ".bin" && !starts_as_onnx(start)) refuse("a .bin holds only weights: give the model's .xml file");
}

os::Path find_model(const os::Path& path) {
    if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) return path;
    const std::vector<os::Path> files = files_in(path);
    for (const char* extension : {".xml", ".onnx"}) {
        std::vector<os::Path> models;
        std::ranges::copy_if(files, std::back_inserter(models), [&](const os::Path& file) {
            return extension_of(file) == extension && !is_tokenizer(file);
        });
        if (models.size() == 1) return models[0];
        std::vector<std::string> names;
        for (const os::Path& model : models) names.push_back(model.filename().string());
        if (!names.empty())
            refuse("{}: this folder holds {} models: give one of {}", path.string(), names.size(), join(names, ", "));
    }
    for (const os::Path& file : files) {
        if (extension_of(file) != ".bin")
            in_context([&] { return file.string(); }, [&] { refuse_other_formats(file, {}); });
    }
    refuse("{}: this folder holds no model's .xml or .onnx file", path.string());
}

}  // namespace keel
