// The files beside a model that hold its large tensors.
#pragma once

#include "base/os.hpp"
#include "frontends/onnx/model.hpp"

namespace keel::onnx {

using MappedFiles = std::vector<std::shared_ptr<const os::MappedFile>>;

class ExternalData {
public:
    explicit ExternalData(os::Path model) : model_(std::move(model)) {}

    /// Points the tensor at the `bytes` that these entries name. It refuses a file outside the model's folder.
    void locate(TensorProto& tensor, const std::map<std::string, std::string>& entries);

    MappedFiles files;

private:
    const std::shared_ptr<const os::MappedFile>& open(const std::string& location);

    os::Path model_;
    std::map<os::Path, std::shared_ptr<const os::MappedFile>> by_path_;
};

}  // namespace keel::onnx
