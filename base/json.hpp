#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace keel {

using Json = nlohmann::ordered_json;

/// Names come from users' files, and need not be valid UTF-8.
inline void print_json(const Json& object) {
    fmt::print("{}\n", object.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace keel
