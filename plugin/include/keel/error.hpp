#pragma once

#include <stdexcept>

#include "keel/export.hpp"

namespace keel {

/// Anything that Keel throws. Thrown as itself, it means that a valid request failed to run.
class KEEL_API Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// The caller's file, tensor, property or argument is at fault.
class KEEL_API InputError : public Error {
public:
    using Error::Error;
};

}  // namespace keel
