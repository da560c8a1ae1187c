#include "frontends/onnx/reader.hpp"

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
        const Survey found = survey(decode(file, external));
        std::vector<std::pair<std::string, bool>> verdicts;
        for (std::size_t i = 0; i < found.names.size(); ++i)
            verdicts.emplace_back(found.names[i], found.reasons[i].empty());
        return verdicts;
    };
    return in_context([&] { return path.string(); }, list);
}

}  // namespace keel::onnx
