// Prepared ops that outlive their schedule, for a host that compiles many graphs with the same backend and settings.
// A server's graphs differ in the place of their caches, and have all their products in common.
#pragma once

#include <unordered_map>

#include "runtime/schedule.hpp"

namespace keel {

/// For one thread at a time.
class SharedOps {
public:
    /// Like `prepare_op`.
    std::shared_ptr<const PreparedOp> prepare(KernelDesc&& op, const Node& node, Backend& backend,
                                              const Settings& settings, Preparing how);

private:
    using Table = std::unordered_multimap<std::size_t, std::shared_ptr<const PreparedOp>>;

    // Once the newer is full it replaces the older, so an op stays for as long as it is used now and then.
    Table newer_;
    Table older_;
};

}  // namespace keel
