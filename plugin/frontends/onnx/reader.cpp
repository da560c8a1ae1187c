#include "frontends/onnx/reader.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "frontends/onnx/translate.hpp"
#include "frontends/onnx/wire_format.hpp"

namespace keel::onnx {

Graph read(const os::Path& path, const FoldingBudget& budget) {
    const auto file = std::make_shared<const os::MappedFile>(path);
    return in_context([&] { return path.string(); },
                      [&] {
                          ExternalData external(path);
                          const auto model = std::make_shared<const ModelProto>(decode(file, external));
                          Graph graph = translate(*model, budget);
                          graph.path = path.string();
                          graph.mapped_files = external.files;
                          graph.mapped_files.push_back(file);
                          graph.translate_again = [model](const std::vector<GraphPort>& inputs) {
                              return translate(*model, FoldingBudget(), inputs);
                          };
                          return graph;
                      });
}

std::vector<std::pair<std::string, bool>> survey_file(const os::Path& path) {
    const auto file = std::make_shared<const os::MappedFile>(path);
    const auto list = [&] {
        ExternalData external(path);
        const ModelProto model = decode(file, external);
        const std::vector<std::string> reasons = survey(model).reasons;
        std::vector<std::pair<std::string, bool>> verdicts;
        for (const NodeProto& node : model.graph.nodes) {
            const auto output =
                std::ranges::find_if(node.outputs, [](const std::string& name) { return !name.empty(); });
            verdicts.emplace_back(node.name.empty() && output != node.outputs.end() ? *output : node.name,
                                  reasons[verdicts.size()].empty());
        }
        return verdicts;
    };
    return in_context([&] { return path.string(); }, list);
}

}  // namespace keel::onnx
