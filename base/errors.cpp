#include "base/errors.hpp"

#include "base/terminal.hpp"

namespace keel {

Error::Error(const std::string& message) : std::runtime_error(printable(message, true)) {}
Error::~Error() = default;
InputError::~InputError() = default;
Cancelled::~Cancelled() = default;
NoMemory::~NoMemory() = default;

}  // namespace keel
