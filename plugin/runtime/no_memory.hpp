#pragma once

#include "base/errors.hpp"

namespace keel {

inline constexpr std::string_view no_memory_for_activations =
    "there is no room for the activations of inputs this large";

/// Like `in_context`, but only for a lack of memory: a device that is lost was not short of it.
template <typename Describe, typename Body>
decltype(auto) on_no_memory(const Describe& describe, const Body& body) {
    try {
        return body();
    } catch (const NoMemory& error) {
        throw NoMemory(fmt::format("{}: {}", describe(), error.what()));
    }
}

}  // namespace keel
