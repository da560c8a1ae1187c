#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace keel {

using Json = nlohmann::ordered_json;

/// Names come from users' files, and need not be valid UTF-8. In ASCII, no control character is left raw.
inline std::string json_text(const Json& object) {
    return object.dump(2, ' ', true, Json::error_handler_t::replace);
}

inline void print_json(const Json& object) {
    fmt::print("{}\n", json_text(object));
}

}  // namespace keel
