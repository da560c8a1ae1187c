#include "runtime/plan_file.hpp"

#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "base/json_file.hpp"
#include "base/limits.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"

namespace keel {
namespace {

constexpr int plan_version = 1;

Contract read_entry(const nlohmann::json& fields) {
    if (!fields.is_object()) refuse("its entry must be an object of fields");
    Contract contract;
    for (const auto& field : fields.items()) {
        Contract stated;
        set_field(stated, lower_case(field.key()),
                  field.value().is_string() ? field.value().get<std::string>() : field.value().dump());
        contract = combine(contract, stated);
    }
    return contract;
}

}  // namespace

Plan read_plan_file(const os::Path& path) {
    Plan contracts;
    const nlohmann::json plan = read_json_file(path, limits::plan_bytes);
    in_context([&] { return path.string(); },
               [&] {
                   if (!plan.is_object() || !plan.contains("version"))
                       refuse("a plan is an object with \"version\" and \"nodes\"");
                   if (plan["version"] != plan_version)
                       refuse("the plan's version is {}, and Keel reads {}", plan["version"].dump(), plan_version);
                   if (!plan.contains("nodes") || !plan["nodes"].is_object())
                       refuse("a plan needs \"nodes\", an object of node names");

                   for (const auto& entry : plan["nodes"].items()) {
                       contracts[entry.key()] =
                           in_context([&] { return fmt::format("node '{}'", printable(entry.key())); },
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
    // An ordered object searches all its keys for each one that is added.
    nlohmann::json nodes = nlohmann::json::object();
    for (const auto& [name, contract] : plan) nodes[name] = fields_of(contract);
    const nlohmann::ordered_json file = {{"version", plan_version}, {"nodes", nodes}};
    try {
        os::write_file(path, {file.dump(2), "\n"});
    } catch (const nlohmann::json::type_error&) {
        refuse("{}: a plan is UTF-8, and the name of one of its nodes is not", path.string());
    }
}

void apply_plan(Graph& graph, const Plan& plan) {
    Plan unmatched = plan;
    graph.edit_nodes([&](Node& node) {
        if (const auto entry = plan.find(node.name); entry != plan.end())
            node.stated = combine(node.stated, entry->second);
        unmatched.erase(node.name);
    });
    if (!unmatched.empty())
        refuse("node '{}': the model has no node of this name", printable(unmatched.begin()->first));
}

void apply_plan_file(Graph& graph, const os::Path& path) {
    const Plan plan = read_plan_file(path);
    in_context([&] { return path.string(); }, [&] { apply_plan(graph, plan); });
}

}  // namespace keel
