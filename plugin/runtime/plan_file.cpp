#include "runtime/plan_file.hpp"

#include <nlohmann/json.hpp>

#include <set>

#include "base/errors.hpp"

namespace keel {
namespace {

using Json = nlohmann::json;
constexpr int plan_version = 1;

/// A repeated key would silently drop one of the user's requests.
Json parse_without_repeats(const std::string& text) {
    constexpr int deepest = 64;
    std::vector<std::set<std::string>> open;
    const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
        if (depth > deepest) refuse("it is nested too deeply for a plan");
        if (event == Json::parse_event_t::object_start) open.emplace_back();
        if (event == Json::parse_event_t::object_end) open.pop_back();
        if (event == Json::parse_event_t::key && !open.back().insert(parsed.get<std::string>()).second)
            refuse("{} is given twice", parsed.dump());
        return true;
    };
    try {
        return Json::parse(text, watch);
    } catch (const Json::exception& error) {
        const std::string_view cause = error.what();
        refuse("this is not JSON:{}", cause.substr(cause.find(']') + 1));
    }
}

Contract read_entry(const Json& fields) {
    if (!fields.is_object()) refuse("its entry must be an object of fields");
    Contract contract;
    for (const auto& field : fields.items()) {
        set_field(contract, field.key(),
                  field.value().is_string() ? field.value().get<std::string>() : field.value().dump());
    }
    return contract;
}

}  // namespace

Plan read_plan_file(const os::Path& path) {
    Plan contracts;
    const std::string text = os::read_file(path);
    in_context([&] { return path.string(); },
               [&] {
                   const Json plan = parse_without_repeats(text);
                   if (!plan.is_object() || !plan.contains("version"))
                       refuse("a plan is an object with \"version\" and \"nodes\"");
                   if (plan["version"] != plan_version)
                       refuse("the plan's version is {}, and Keel reads {}", plan["version"].dump(), plan_version);
                   if (!plan.contains("nodes") || !plan["nodes"].is_object())
                       refuse("a plan needs \"nodes\", an object of node names");

                   for (const auto& entry : plan["nodes"].items()) {
                       contracts[entry.key()] = in_context([&] { return fmt::format("node '{}'", entry.key()); },
                                                           [&] { return read_entry(entry.value()); });
                   }
               });
    return contracts;
}

std::map<std::string, std::string> fields_of(const Contract& contract) {
    std::map<std::string, std::string> fields;
    const auto add = [&]<typename Field>(const char* name, Field value) {
        if (value != Field::undefined) fields[name] = to_string(value);
    };
    add("acc", contract.acc);
    add("src", contract.src);
    add("store", contract.store);
    add("scale_order", contract.scale_order);
    return fields;
}

void write_plan_file(const os::Path& path, const Plan& plan) {
    nlohmann::ordered_json file = {{"version", plan_version}, {"nodes", nlohmann::ordered_json::object()}};
    for (const auto& [name, contract] : plan) file["nodes"][name] = fields_of(contract);
    try {
        os::write_file(path, {file.dump(2), "\n"});
    } catch (const Json::type_error&) {
        refuse("{}: a plan is UTF-8, and the name of one of its nodes is not", path.string());
    }
}

void apply_plan(Graph& graph, const Plan& plan) {
    std::multimap<std::string_view, Node*> by_name;
    for (Node& node : graph.nodes) by_name.emplace(node.name, &node);
    for (const auto& [name, contract] : plan) {
        const auto [first, last] = by_name.equal_range(name);
        if (first == last) refuse("node '{}': the model has no node of this name", name);
        for (auto named = first; named != last; ++named)
            named->second->stated = combine(named->second->stated, contract);
    }
}

void apply_plan_file(Graph& graph, const os::Path& path) {
    const Plan plan = read_plan_file(path);
    in_context([&] { return path.string(); }, [&] { apply_plan(graph, plan); });
}

}  // namespace keel
