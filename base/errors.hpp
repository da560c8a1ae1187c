#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "keel/error.hpp"

namespace keel {

class NoMemory : public Error {
public:
    using Error::Error;
    ~NoMemory() override;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
    throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Runs `body`, and puts `describe()` before the message of any error, so that one message names file, node and cause.
template <typename Describe, typename Body>
decltype(auto) in_context(const Describe& describe, const Body& body) {
    try {
        return body();
    } catch (const Cancelled&) {
        throw;
    } catch (const InputError& error) {
        refuse("{}: {}", describe(), error.what());
    } catch (const NoMemory& error) {
        throw NoMemory(fmt::format("{}: {}", describe(), error.what()));
    } catch (const Error& error) {
        fail("{}: {}", describe(), error.what());
    }
}

}  // namespace keel
