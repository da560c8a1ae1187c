#pragma once

#include <map>
#include <string>

namespace keel {

/// The layers that Keel leaves out, by the type's name as OpenVINO spells it, each with the reason.
const std::map<std::string, std::string>& declined_layers();

/// For the end of a message: a colon and the reason, or nothing where the type is not declined.
std::string declined_because(const std::string& type);

}  // namespace keel
