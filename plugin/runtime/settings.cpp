#include "runtime/settings.hpp"

#include <algorithm>
#include <limits>

#include "backends/onednn/loader.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/os_process.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "kernel_selector/named_gpus.hpp"
#include "kernel_selector/variant.hpp"

namespace keel {
namespace {

using Text = const std::string&;

constexpr std::uintmax_t megabyte = std::uintmax_t{1} << 20;

struct Property {
    std::string name;
    std::string default_value;
    void (*apply)(Settings&, Text);
    bool model_may_set = false;  ///< a file that was downloaded must not choose folders or kernels
};

std::string one_of(Text value, const std::vector<std::string>& choices) {
    std::string word = lower_case(trim(value));
    if (std::ranges::count(choices, word) == 0) refuse("'{}' is not one of {}", value, join(choices, ", "));
    return word;
}

bool yes_or_no(Text value) {
    const auto flag = parse_boolean(value);
    if (!flag) refuse("'{}' is neither YES nor NO", value);
    return *flag;
}

std::optional<os::Path> path_or_none(Text value) {
    return value.empty() ? std::nullopt : std::optional(os::Path(value));
}

void set_hint(Settings& settings, Text value) {
    const std::string hint = one_of(value, {"f32", "bf16", "f16", "dynamic", "undefined"});
    Contract contract;
    if (hint != "dynamic" && hint != "undefined") set_field(contract, "acc", hint);
    settings.passes.precision.hint = contract.acc;
}

/// One that is too large for an int gives the largest.
int count_of(Text value) {
    const std::string_view digits = trim(value);
    if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos)
        refuse("'{}' is not a count", value);
    constexpr std::int64_t largest = std::numeric_limits<int>::max();
    return static_cast<int>(std::min(parse_integer(digits).value_or(largest), largest));
}

/// OpenVINO spells one group for each row as the largest 64-bit number.
void set_group(Settings& settings, Text value) {
    settings.passes.precision.activation_group = count_of(value);
}

/// A type that the cache does not have gives way to the next wider one.
void set_cache_type(Settings& settings, Text value) {
    const auto type = parse_element_type(one_of(value, {"f32", "bf16", "f16", "u8", "i8", "u4", "i4", "f8e4m3",
                                                        "f8e5m2", "dynamic", "undefined"}))
                          .value_or(ElementType::f32);
    settings.passes.cache_type = is_integer(type) ? ElementType::i8 : bit_width(type) == 8 ? ElementType::f16 : type;
}

void set_buffer_limit(Settings& settings, Text value) {
    const auto bytes = parse_integer(trim(value));
    if (!bytes || *bytes < 0) refuse("'{}' is not a count of bytes", value);
    settings.largest_buffer = *bytes == 0 ? SIZE_MAX : static_cast<std::size_t>(*bytes);
}

void set_seed(Settings& settings, Text value) {
    const auto seed = parse_integer(trim(value));
    if (!seed && !value.empty()) refuse("'{}' is not an integer", value);
    settings.seed = seed;
}

void set_variants(Settings& settings, Text value) {
    settings.forced_variants = split(lower_case(value), ',');
    for (Text name : settings.forced_variants) {
        if (find_variant(name) == nullptr && std::ranges::count(onednn::ways, name, &onednn::Way::name) == 0) {
            refuse("there is no variant '{}': `keel explain --json` names those of each step", name);
        }
    }
}

/// A folder that is there stays in use even where it is read-only, for the programs and the tuning that it holds.
std::optional<os::Path> default_cache_root() {
    std::optional<os::Path> usual = os::user_cache_directory();
    std::error_code ignored;
    if (usual && (std::filesystem::is_directory(*usual / "keel", ignored) || os::can_make_directory(*usual)))
        return usual;
    return os::spare_cache_directory();
}

void set_skipped_passes(Settings& settings, Text value) {
    settings.passes.skipped.clear();
    for (Text name : split(value, ',')) settings.passes.skipped.push_back(one_of(name, optional_passes()));
}

void set_shipped_cache(Settings& settings, Text value) {
    std::error_code ignored;
    if (!value.empty() && !std::filesystem::is_directory(value, ignored)) refuse("{} is not a folder", value);
    settings.shipped_cache = path_or_none(value);
}

/// A folder that is filled must get every program.
void set_build_ahead(Settings& settings, Text value) {
    const std::string word = one_of(value, {"background", "all", "no"});
    settings.build_ahead = word == "all" || settings.filled_cache ? BuildAhead::all
                           : word == "no"                         ? BuildAhead::no
                                                                  : BuildAhead::background;
}

std::vector<Property> known_properties() {
    const auto cache = default_cache_root();
    return {
        {"INFERENCE_PRECISION_HINT", "dynamic", set_hint, true},
        {"EXECUTION_MODE_HINT", "PERFORMANCE",
         [](Settings& s, Text v) {
             s.passes.precision.accuracy = one_of(v, {"performance", "accuracy"}) == "accuracy";
         },
         true},
        {"DYNAMIC_QUANTIZATION_GROUP_SIZE", std::to_string(default_activation_group), set_group, true},
        {"KV_CACHE_PRECISION", "f32", set_cache_type, true},
        {"PERFORMANCE_HINT", "LATENCY",
         [](Settings&, Text v) { one_of(v, {"latency", "throughput", "cumulative_throughput"}); }},
        {"ACTIVATIONS_SCALE_FACTOR", "", [](Settings&, Text) {}},
        {"CACHE_DIR", cache ? (*cache / "keel" / "programs").string() : "",
         [](Settings& s, Text v) { s.cache_directory = path_or_none(v); }},
        {"KEEL_CACHE_LIMIT", "1024", [](Settings& s, Text v) { s.most_cache_bytes = count_of(v) * megabyte; }},
        {"KEEL_SHIPPED_CACHE", "", set_shipped_cache},
        {"KEEL_FILL_CACHE", "", [](Settings& s, Text v) { s.filled_cache = path_or_none(v); }},
        {"KEEL_BUILD_AHEAD", os::environment("KEEL_BUILD_AHEAD").value_or("BACKGROUND"), set_build_ahead},
        {"KEEL_PROGRESS", os::environment("KEEL_PROGRESS").value_or("YES"),
         [](Settings& s, Text v) { s.shows_progress = yes_or_no(v); }},
        {"PERF_COUNT", "NO", [](Settings& s, Text v) { s.profiling = yes_or_no(v); }},
        {"KEEL_NARROWEST", "NO", [](Settings& s, Text v) { s.passes.precision.narrowest = yes_or_no(v); }},
        {"KEEL_ACTIVATION_FORMAT", "scaled",
         [](Settings& s, Text v) { s.passes.precision.shared_exponents = one_of(v, {"scaled", "bfp"}) == "bfp"; }},
        {"KEEL_AUDIT", "NO", [](Settings& s, Text v) { s.audits = yes_or_no(v); }},
        {"KEEL_AUDIT_DIR", "", [](Settings& s, Text v) { s.audit_directory = path_or_none(v); }},
        {"KEEL_EXPLAIN_DIR", "", [](Settings& s, Text v) { s.explain_directory = path_or_none(v); }},
        {"KEEL_FUSION", "YES", [](Settings& s, Text v) { s.passes.fusion = yes_or_no(v); }},
        {"KEEL_SKIP_PASSES", "", set_skipped_passes},
        {"KEEL_CHAIN", "YES", [](Settings& s, Text v) { s.chains_launches = yes_or_no(v); }},
        {"KEEL_TUNING", "YES", [](Settings& s, Text v) { s.uses_tuning = yes_or_no(v); }},
        {"KEEL_BUFFER_LIMIT", "0", set_buffer_limit},
        {"KEEL_SEED", "", set_seed},
        {"KEEL_VARIANT", "", set_variants},
        {"KEEL_AS_GPU", "", [](Settings&, Text v) { v.empty() ? void() : void(named_gpu(v)); }},
        {"KEEL_FALLBACK", "", [](Settings& s, Text v) { s.fallback_nodes = split(v, ','); }},
        {"KEEL_PLAN", "", [](Settings& s, Text v) { s.plan_file = path_or_none(v); }},
        {"KEEL_KERNEL_DIR", os::environment("KEEL_KERNEL_DIR").value_or(""),
         [](Settings& s, Text v) { s.kernel_directory = path_or_none(v); }},
    };
}

}  // namespace

const std::string& Settings::value(const std::string& name) const {
    const auto found = values.find(upper_case(name));
    if (found != values.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& entry : values) names.push_back(entry.first);
    refuse("there is no property '{}': Keel has {}", name, join(names, ", "));
}

bool is_named_by(const Node& node, const std::string& entry) {
    return node.name == entry || lower_case(node.type) == lower_case(entry);
}

std::map<std::string, std::string> merge_properties(std::map<std::string, std::string> properties,
                                                    const std::map<std::string, std::string>& added) {
    for (const auto& [name, value] : added) properties[upper_case(trim(name))] = value;
    return properties;
}

std::map<std::string, std::string> properties_from_environment() {
    std::map<std::string, std::string> properties;
    for (Text setting : split(os::environment("KEEL_SET").value_or(""), ' ')) {
        if (setting.empty()) continue;
        const auto [name, value] = in_context([] { return "KEEL_SET"; }, [&] { return split_setting(setting); });
        properties[upper_case(name)] = value;
    }
    if (const auto plan = os::environment("KEEL_PLAN")) properties["KEEL_PLAN"] = *plan;
    return properties;
}

Settings read_settings(const std::map<std::string, std::string>& user,
                       const std::map<std::string, std::string>& model) {
    const auto given = merge_properties({}, user);
    auto own = merge_properties({}, model);
    const auto mode = given.find("EXECUTION_MODE_HINT");
    if (mode != given.end() && upper_case(trim(mode->second)) == "ACCURACY") own.clear();
    if (given.contains("INFERENCE_PRECISION_HINT")) own.erase("EXECUTION_MODE_HINT");

    Settings settings;
    for (const Property& property : known_properties()) {
        Text name = property.name;
        const bool from_model = !given.contains(name) && property.model_may_set && own.contains(name);
        Text value = settings.values[name] = given.contains(name) ? given.at(name)
                                             : from_model         ? own.at(name)
                                                                  : property.default_value;
        in_context([&] { return (from_model ? "the model's property " : "property ") + name; },
                   [&] { property.apply(settings, value); });
    }
    // The default folder of programs may be deleted at any time, and tuning files are kept.
    if (const auto& folder = settings.cache_directory)
        settings.tuning_directory = (given.contains("CACHE_DIR") ? *folder : folder->parent_path()) / "tuning";
    for (const auto& entry : given) settings.value(entry.first);
    return settings;
}

}  // namespace keel
