#include "report/privacy.hpp"

#include <algorithm>
#include <set>

#include "base/os_account.hpp"
#include "base/text.hpp"

namespace keel::report {
namespace {

constexpr std::size_t most_text_bytes = 8000;

// A shorter name is also a part of ordinary words, so it counts only where it stands alone.
constexpr std::size_t shortest_distinct_name = 5;

bool is_letter_at(std::string_view text, std::size_t at) {
    return at < text.size() && text[at] >= 'a' && text[at] <= 'z';
}

/// `word` is in lower case, and matches in any case.
std::string replaced(const std::string& text, const std::string& word, std::string_view by) {
    const std::string lower = lower_case(text);
    std::string result;
    std::size_t copied = 0;
    for (std::size_t at = lower.find(word); at != std::string::npos; at = lower.find(word, std::max(at + 1, copied))) {
        const bool is_in_a_word = is_letter_at(lower, at - 1) || is_letter_at(lower, at + word.size());
        if (is_in_a_word && word.size() < shortest_distinct_name) continue;
        result.append(text, copied, at - copied).append(by);
        copied = at + word.size();
    }
    return result.append(text, copied);
}

/// Shortens each path to its last part. A path is a word with two or more slashes that starts at the root, a drive, an
/// option such as -I, or a folder that is already shortened.
std::string without_folders(const std::string& text) {
    constexpr std::string_view separators = " \t\r\n\"'`()<>[]=,;";
    std::string result;
    for (std::size_t start = 0; start < text.size();) {
        const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
        const std::string_view word = std::string_view(text).substr(start, end - start);
        const std::size_t first = word.find_first_of("/\\");
        const std::size_t last = word.find_last_of("/\\");
        const std::string_view lead = word.substr(0, first);
        const bool is_path = first != std::string_view::npos && last > first + 1 &&
                             (lead.empty() || lead.starts_with('-') || lead.ends_with(':') || lead.ends_with("..."));
        result += is_path ? "..." + std::string(word.substr(last)) : std::string(word);
        result.append(text, end, 1);
        start = end + 1;
    }
    return result;
}

void longest_first(std::vector<std::string>& words) {
    for (std::string& word : words) word = lower_case(word);
    std::erase(words, "");
    std::ranges::sort(words, std::ranges::greater(), &std::string::size);
}

}  // namespace

Redactor::Redactor(const std::vector<os::Path>& folders) {
    const os::Account account = os::current_account();
    for (const std::string& name : account.names) names_.insert(names_.end(), {name, name.substr(0, name.find('.'))});
    std::error_code ignored;
    std::vector<os::Path> all = {os::install_prefix(), std::filesystem::current_path(ignored),
                                 std::filesystem::temp_directory_path(ignored)};
    all.insert(all.end(), folders.begin(), folders.end());
    all.insert(all.end(), account.homes.begin(), account.homes.end());
    for (const os::Path& given : all) {
        const os::Path folder = given.has_filename() ? given : given.parent_path();
        for (const os::Path& form : {folder, std::filesystem::weakly_canonical(folder, ignored)}) {
            if (form.is_absolute() && form.has_relative_path()) folders_.push_back(form.string());
        }
    }
    longest_first(folders_);
    longest_first(names_);
}

std::string Redactor::redacted(std::string text) const {
    // Known folders come first, since without_folders would stop at a space in one.
    for (const std::string& folder : folders_) text = replaced(text, folder, "...");
    text = without_folders(text);
    for (const std::string& name : names_) text = replaced(text, name, "***");
    if (text.size() > most_text_bytes) text.replace(most_text_bytes, std::string::npos, " [cut]");
    return text;
}

void Redactor::redact(Json& value, bool is_from_driver) const {
    static const std::set<std::string> own = {
        "name",       "op",   "type", "status",   "part", "form",         "bound",  "notes", "variant", "default",
        "int8_route", "keel", "kind", "products", "roof", "matrix_route", "as_gpu", "id",    "parts",   "capabilities"};
    if (value.is_string()) value = redacted(value);
    if (!value.is_structured()) return;
    for (const auto& item : value.items()) {
        const bool is_own = value.is_object() && own.contains(item.key()) && !(is_from_driver && item.key() == "name");
        if (!is_own) redact(item.value(), is_from_driver || item.key() == "device");
    }
}

}  // namespace keel::report
