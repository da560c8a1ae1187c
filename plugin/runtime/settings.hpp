// Properties, read into what the runtime acts on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/backend.hpp"
#include "passes/passes.hpp"

namespace keel {

struct Settings {
    PassSettings passes;
    bool profiling = false;
    bool chains_launches = true;
    bool audits = false;  ///< in llama.cpp
    std::optional<os::Path> audit_directory;
    std::optional<os::Path> explain_directory;
    std::optional<os::Path> cache_directory;
    std::optional<os::Path> shipped_cache;
    std::optional<os::Path> filled_cache;
    BuildAhead build_ahead = BuildAhead::no;
    bool shows_progress = true;
    std::optional<os::Path> tuning_directory;
    bool uses_tuning = true;
    std::optional<std::uint64_t> seed;  ///< for the random nodes that state none
    std::size_t largest_buffer = SIZE_MAX;
    std::uintmax_t most_cache_bytes = 0;
    std::optional<os::Path> kernel_directory;
    std::optional<os::Path> plan_file;
    std::vector<std::string> forced_variants;
    std::vector<std::string> fallback_nodes;

    /// Every property by its name, with the value in force.
    std::map<std::string, std::string> values;

    const std::string& value(const std::string& name) const;
};

/// Names in upper case. A name in `added` takes the place of the same in `properties`.
std::map<std::string, std::string> merge_properties(std::map<std::string, std::string> properties,
                                                    const std::map<std::string, std::string>& added);

/// For a host with no channel for properties: KEEL_SET="KEY=VALUE KEY=VALUE", and KEEL_PLAN.
std::map<std::string, std::string> properties_from_environment();

/// The user's properties win over the model's own. A name or a value that Keel does not know is refused.
Settings read_settings(const std::map<std::string, std::string>& user,
                       const std::map<std::string, std::string>& model = {});

/// Whether an entry of KEEL_FALLBACK is the name of this node, or its type in any case.
bool is_named_by(const Node& node, const std::string& entry);

}  // namespace keel
