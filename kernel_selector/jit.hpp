// The constants that specialise a template. Each kind of value has its own setter, and none takes a user's text.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "keel/element_type.hpp"

namespace keel {

/// Exact literals in OpenCL C.
std::string float_literal(float value);
std::string integer_literal(std::int64_t value);

class Jit {
public:
    Jit& integer(const std::string& name, std::int64_t value);
    Jit& flag(const std::string& name, bool value);
    Jit& reals(const std::string& name, std::span<const float> values);
    Jit& type(const std::string& name, ElementType value);

    /// One identifier. Anything else is refused.
    Jit& symbol(const std::string& name, std::string_view value);

    /// Source that Keel generated. `name` may have a list of parameters.
    Jit& code(const std::string& name, const std::string& value);

    /// The template that `#include NAME` stands for.
    Jit& file(const std::string& name, const std::string& path);

    /// One line for each constant, sorted by name.
    std::string text() const;
    bool defines(const std::string& name) const { return macros_.contains(name); }
    const std::string* find_file(const std::string& name) const;

private:
    std::map<std::string, std::string> macros_;
    std::map<std::string, std::string> files_;
};

}  // namespace keel
