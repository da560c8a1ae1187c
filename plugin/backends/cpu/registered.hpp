// How the folder of an op makes itself known, so that no list names it.
#pragma once

#include <array>
#include <optional>

#include "base/errors.hpp"
#include "kernel_selector/op.hpp"

namespace keel {

/// A constant of this type at namespace scope gives one kind its `Entry` before main() or the library's first call.
/// No other code names such a file, so the build links it whole: see keel_kinds in plugin/CMakeLists.txt.
template <class Entry>
class Registered {
public:
    Registered(OpKind kind, Entry entry) { slot(kind) = std::move(entry); }

    static const Entry& of(OpKind kind) {
        const std::optional<Entry>& entry = slot(kind);
        if (!entry) fail("{} has no {} in this build", to_string(kind), Entry::noun);
        return *entry;
    }

private:
    static std::optional<Entry>& slot(OpKind kind) {
        static std::array<std::optional<Entry>, std::variant_size_v<KernelParams>> entries;
        return entries[static_cast<std::size_t>(kind)];
    }
};

}  // namespace keel
