#include "kernel_selector/templates.hpp"

#include <sstream>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel {

Templates::Templates(std::optional<os::Path> directory) : directory_(std::move(directory)) {
    std::error_code ignored;
    if (directory_ && !std::filesystem::is_directory(*directory_, ignored)) {
        refuse("KEEL_KERNEL_DIR: {} is not a folder", directory_->string());
    }
}

std::string Templates::source(const std::string& kernel, const Jit& jit) const {
    std::string source = jit.text();
    std::set<std::string> included;
    expand(kernel + ".cl", jit, included, source);
    return source;
}

std::string Templates::read(const std::string& path) const {
    std::error_code ignored;
    if (directory_ && std::filesystem::exists(*directory_ / path, ignored)) return os::read_file(*directory_ / path);
    const auto file = embedded_templates().find(path);
    if (file == embedded_templates().end()) fail("there is no template {}", path);
    return std::string(file->second);
}

void Templates::expand(const std::string& path, const Jit& jit, std::set<std::string>& included,
                       std::string& source) const {
    if (!included.insert(path).second) return;
    constexpr std::string_view directive = "#include ";
    source += fmt::format("#line 1 \"{}\"\n", path);
    std::istringstream lines(read(path));
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
        if (!line.starts_with(directive)) {
            source.append(line).append("\n");
            continue;
        }
        const std::string target(trim(std::string_view(line).substr(directive.size())));
        const std::string* chosen = jit.find_file(target);
        if (chosen == nullptr && !target.starts_with('"'))
            fail("{}:{}: no JIT constant names {}", path, number, target);
        expand(chosen != nullptr ? *chosen : target.substr(1, target.find('"', 1) - 1), jit, included, source);
        source += fmt::format("#line {} \"{}\"\n", number + 1, path);
    }
}

}  // namespace keel
