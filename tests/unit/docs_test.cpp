// docs/ops.md is made from the registries. With KEEL_UPDATE_DOCS set, this test writes it.
#include <fmt/core.h>

#include "backends/cpu/packing.hpp"
#include "base/text.hpp"
#include "frontends/onnx/rules.hpp"
#include "frontends/openvino/declined.hpp"
#include "frontends/openvino/layer.hpp"
#include "kernel_selector/variant.hpp"
#include "tests/support/environment.hpp"

namespace keel {
namespace {

/// One row for each first letter, and one for each other domain.
template <typename Rules>
std::string table_of(const Rules& rules) {
    std::map<std::string, std::vector<std::string>> rows;
    for (const auto& rule : rules) {
        const std::size_t dot = rule.first.rfind('.');
        const bool has_domain = dot != std::string::npos;
        rows[rule.first.substr(0, has_domain ? dot : 1)].push_back(rule.first.substr(has_domain ? dot + 1 : 0));
    }
    std::string table = "| | Types |\n|---|---|\n";
    for (const auto& [start, names] : rows) table += fmt::format("| {} | {} |\n", start, join(names, ", "));
    return table;
}

std::string table_of_declined(const std::map<std::string, std::string>& reasons) {
    std::map<std::string, std::vector<std::string>> rows;
    for (const auto& [type, reason] : reasons) rows[reason].push_back(type);
    std::string table = "\n| Left out | Because |\n|---|---|\n";
    for (const auto& [reason, names] : rows) table += fmt::format("| {} | {} |\n", join(names, ", "), reason);
    return table;
}

std::string ops_page() {
    std::string page =
        "# Ops\n\n`KEEL_UPDATE_DOCS=1 ./dev test` makes this page from the registries. "
        "[llama.cpp](llama.md#what-it-takes) "
        "has ggml's ops.\n\n## Layers of an IR\n\n"
        "Besides Parameter, Const, Result, ReadValue, Assign, If, Loop and TensorIterator:\n\n" +
        table_of(layer_rules()) + table_of_declined(declined_layers());
    page +=
        fmt::format(
            "\n## Ops of ONNX\n\nUp to opset {}. [ONNX](onnx.md#what-is-refused) has the forms that are refused.\n\n",
            onnx::newest_opset) +
        table_of(onnx::rules()) + table_of_declined(onnx::declined_ops());

    std::vector<std::string> packed;
    for (int type = 0; type < static_cast<int>(ElementType::q4_0); ++type) {
        if (cpu::has_decoder(static_cast<ElementType>(type)))
            packed.emplace_back(to_string(static_cast<ElementType>(type)));
    }
    page += fmt::format(
        "\n## Weights\n\nThey stay packed as {}.\n\n## Kernel variants\n\nIn order of preference.\n\n| Op | Variants "
        "|\n|---|---|\n",
        join(packed, ", "));
    for (const OpKind op : all_op_kinds()) {
        std::vector<std::string> names;
        for (const Variant& variant : registry()) {
            if (variant.op == op) names.push_back("`" + variant.name + "`");
        }
        page += fmt::format("| {} | {} |\n", to_string(op), join(names, ", "));
    }
    return page;
}

TEST(Docs, TheTableOfOpsIsThatOfTheRegistries) {
    const os::Path path = os::Path(KEEL_SOURCE_DIR) / "docs" / "ops.md";
    if (os::environment("KEEL_UPDATE_DOCS")) os::write_file(path, {ops_page()});
    EXPECT_EQ(os::read_file(path), ops_page());
}

}  // namespace
}  // namespace keel
