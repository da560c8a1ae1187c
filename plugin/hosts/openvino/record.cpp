#include "hosts/openvino/record.hpp"

#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "kernel_selector/contract.hpp"
#include "runtime/plan_file.hpp"

namespace keel::openvino {
namespace {

/// As "KEY=VALUE KEY=VALUE".
void visit_pairs(ov::AttributeVisitor& visitor, const std::string& name, std::map<std::string, std::string>& pairs) {
    std::vector<std::string> words;
    for (const auto& [key, value] : pairs) words.push_back(fmt::format("{}={}", key, trim(value)));
    std::string text = join(words, " ");
    visitor.on_attribute(name, text);
    for (const std::string& word : split(text, ' ')) pairs.insert(split_setting(word));
}

void visit_contract(ov::AttributeVisitor& visitor, const std::string& name, Contract& contract) {
    std::map<std::string, std::string> fields = fields_of(contract);
    visit_pairs(visitor, name, fields);
    for (const auto& [field, value] : fields) set_field(contract, field, value);
}

/// A name may hold any character, so each has an attribute to itself. An empty one ends the list.
void visit_contracts(ov::AttributeVisitor& visitor, std::map<std::string, Contract>& contracts) {
    const std::vector<std::pair<std::string, Contract>> known(contracts.begin(), contracts.end());
    for (std::size_t i = 0;; ++i) {
        auto [name, contract] = i < known.size() ? known[i] : std::pair<std::string, Contract>();
        visitor.on_attribute(fmt::format("node_{}", i), name);
        if (name.empty()) return;
        visit_contract(visitor, fmt::format("contract_{}", i), contract);
        contracts[name] = contract;
    }
}

void visit_shapes(ov::AttributeVisitor& visitor, const std::string& name, std::vector<ov::PartialShape>& shapes) {
    std::vector<std::string> words;
    for (const ov::PartialShape& shape : shapes) words.push_back(shape.to_string());
    std::string text = join(words, " ");
    visitor.on_attribute(name, text);
    shapes.clear();
    for (const std::string& word : split(text, ' ')) shapes.emplace_back(word);
}

}  // namespace

void Record::visit(ov::AttributeVisitor& visitor) {
    visitor.on_attribute("layer", layer);
    visit_contract(visitor, "marks", marks);
    visit_shapes(visitor, "output_shapes", output_shapes);
    visit_pairs(visitor, "properties", properties);
    visitor.on_attribute("engine", engine);
    visit_contracts(visitor, contracts);
    visitor.on_attribute("body", body);
}

}  // namespace keel::openvino
