#include "frontends/onnx/external_data.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/model_files.hpp"
#include "base/text.hpp"

namespace keel::onnx {
namespace {

bool lies_in(const os::Path& file, const os::Path& folder) {
    return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

const std::shared_ptr<const os::MappedFile>& ExternalData::open(const std::string& location) {
    const os::Path relative = os::Path(std::u8string(location.begin(), location.end())).lexically_normal();
    if (relative.empty() || location.find('\0') != std::string::npos) refuse("it names no file for its data");
    if (relative.has_root_path() || *relative.begin() == "..")
        refuse("its data is in '{}', which is outside the model's folder", location);
    std::shared_ptr<const os::MappedFile>& file = by_path_[relative];
    if (file) return file;

    const os::Path path = model_.parent_path() / relative;
    std::error_code error;
    const os::Path target = std::filesystem::canonical(path, error);
    if (error) refuse("its data is in {}, which has to stay beside the model: {}", path.string(), error.message());
    if (!std::filesystem::is_regular_file(target, error)) refuse("its data is in {}, which is no file", path.string());
    // A model hub's cache makes both the model and its data links into one folder of blobs.
    if (!lies_in(target, std::filesystem::canonical(model_.parent_path() / ".", error)) &&
        !lies_in(target, std::filesystem::canonical(model_, error).parent_path()))
        refuse("its data is in '{}', which is a link to outside the model's folder", location);
    file = files.emplace_back(std::make_shared<os::MappedFile>(path));
    in_context(
        [&] { return path.string(); },
        [&] { refuse_lfs_pointer({reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size()}); });
    return file;
}

void ExternalData::locate(TensorProto& tensor, const std::map<std::string, std::string>& entries) {
    const auto number = [&](const std::string& key, std::size_t otherwise) {
        if (!entries.contains(key)) return otherwise;
        const auto value = parse_integer(entries.at(key));
        if (!value || *value < 0) refuse("the {} of its data is '{}'", key, entries.at(key));
        return static_cast<std::size_t>(*value);
    };
    const auto& file = open(entries.contains("location") ? entries.at("location") : "");
    const std::size_t offset = number("offset", 0);
    if (const std::size_t length = number("length", tensor.bytes); length != tensor.bytes)
        refuse("it takes {} bytes, and the length of its data is {}", tensor.bytes, length);
    const std::size_t size = file->bytes().size();
    if (offset > size || tensor.bytes > size - offset) {
        refuse("its {} bytes at offset {} lie outside {}, which has {}: the file is truncated, or is another model's",
               tensor.bytes, offset, file->path().string(), size);
    }
    tensor.data = file->bytes().data() + offset;
    tensor.owner = file;
}

}  // namespace keel::onnx
