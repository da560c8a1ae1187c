#pragma once

#include "base/errors.hpp"

namespace keel {

/// Like `in_context`, but only for a lack of memory: a device that is lost was not short of room.
template <typename Describe, typename Body>
decltype(auto) needing_room(const Describe& describe, const Body& body) {
    try {
        return body();
    } catch (const NoMemory& error) {
        throw NoMemory(fmt::format("{}: {}", describe(), error.what()));
    }
}

}  // namespace keel
