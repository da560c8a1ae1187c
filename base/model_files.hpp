// From the path that a user gave to a model's file, with advice where it is something else.
#pragma once

#include "base/os.hpp"

namespace keel {

/// A folder stands for its one .xml, not counting the tokenizers of an export, or else for its one .onnx. Any other
/// path stands for itself.
os::Path find_model(const os::Path& path);

/// By its name, or else by its first bytes.
bool is_onnx(const os::Path& path);
bool starts_as_onnx(std::string_view start);

/// Both say what to do with such a file.
void refuse_other_formats(const os::Path& path, std::string_view start);
void refuse_lfs_pointer(std::string_view start);

}  // namespace keel
