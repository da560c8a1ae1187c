// docs/ops.md is made from the registries. With KEEL_UPDATE_DOCS set, this test writes it.
#include <fmt/core.h>

#include "backends/cpu/packing.hpp"
#include "base/text.hpp"
#include "frontends/openvino/layer.hpp"
#include "kernel_selector/variant.hpp"
#include "tests/support/environment.hpp"

namespace keel {
namespace {

std::string ops_page() {
    std::map<char, std::vector<std::string>> layers;
    for (const auto& rule : layer_rules()) layers[rule.first[0]].push_back(rule.first);
    std::string page =
        "# Ops\n\n`KEEL_UPDATE_DOCS=1 ./dev test` makes this page from the registries.\n\n## Layers of an IR\n\n"
        "Besides Parameter, Const, Result, ReadValue, Assign, If and Loop:\n\n| | Types |\n|---|---|\n";
    for (const auto& [letter, names] : layers) page += fmt::format("| {} | {} |\n", letter, join(names, ", "));

    std::vector<std::string> packed;
    for (int type = 0; type < static_cast<int>(ElementType::q4_0); ++type) {
        if (cpu::has_decoder(static_cast<ElementType>(type)))
            packed.emplace_back(to_string(static_cast<ElementType>(type)));
    }
    page += fmt::format(
        "\nWeights stay packed as {}.\n\n## Kernel variants\n\nIn order of preference.\n\n| Op | Variants "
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
