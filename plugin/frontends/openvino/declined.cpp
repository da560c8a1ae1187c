#include "frontends/openvino/declined.hpp"

namespace keel {

const std::map<std::string, std::string>& declined_layers() {
    static const std::map<std::string, std::string> reasons = {
        {"BinaryConvolution", "its filters are u1, a type that Keel lacks"},
        {"StringTensorPack", "its tensors hold strings, which are no work for a GPU"},
        {"StringTensorUnpack", "its tensors hold strings, which are no work for a GPU"},
    };
    return reasons;
}

std::string declined_because(const std::string& type) {
    const auto entry = declined_layers().find(type);
    return entry == declined_layers().end() ? "" : ": " + entry->second;
}

}  // namespace keel
