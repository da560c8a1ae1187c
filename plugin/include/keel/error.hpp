#pragma once

#include <stdexcept>
#include <string>

#include "keel/export.hpp"

namespace keel {

/// Anything that Keel throws. Thrown as itself, it means that a valid request failed to run.
class KEEL_API Error : public std::runtime_error {
public:
    /// A message may quote a model, so each control character but the end of a line becomes an escape such as \x1b.
    explicit Error(const std::string& message);

    /// Each error has one out of line, so that all libraries share its type. libc++ compares types by their addresses.
    ~Error() override;
};

/// The caller's file, tensor, property or argument is at fault.
class KEEL_API InputError : public Error {
public:
    using Error::Error;
    ~InputError() override;
};

/// The inference was stopped by InferRequest::cancel.
class KEEL_API Cancelled : public Error {
public:
    Cancelled() : Error("the inference was cancelled") {}
    ~Cancelled() override;
};

}  // namespace keel
