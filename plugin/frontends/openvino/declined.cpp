#include "frontends/openvino/declined.hpp"

namespace keel {

const std::map<std::string, std::string>& declined_layers() {
    static const std::map<std::string, std::string> reasons = {
        {"StringTensorPack", "Keel has no tensors of strings"},
        {"StringTensorUnpack", "Keel has no tensors of strings"},
    };
    return reasons;
}

}  // namespace keel
