#include "base/text.hpp"

#include <charconv>
#include <cstdio>
#include <mutex>
#include <set>

#include "base/terminal.hpp"

namespace keel {
namespace {

std::string shift_letters(std::string_view text, char from, char to) {
    std::string result(text);
    for (char& letter : result) {
        if (letter >= from && letter <= from + ('z' - 'a')) letter = static_cast<char>(letter - from + to);
    }
    return result;
}

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
    text = trim(text);
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return value;
}

}  // namespace

std::string lower_case(std::string_view text) {
    return shift_letters(text, 'A', 'a');
}
std::string upper_case(std::string_view text) {
    return shift_letters(text, 'a', 'A');
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    const auto first = text.find_first_not_of(blanks);
    if (first == std::string_view::npos) return {};
    return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    if (trim(text).empty()) return parts;
    while (true) {
        const auto end = text.find(separator);
        parts.emplace_back(trim(text.substr(0, end)));
        if (end == std::string_view::npos) return parts;
        text.remove_prefix(end + 1);
    }
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string result;
    for (std::size_t i = 0; i < parts.size(); ++i) result.append(i == 0 ? "" : separator).append(parts[i]);
    return result;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
    return parse_number<std::int64_t>(text);
}
std::optional<double> parse_real(std::string_view text) {
    return parse_number<double>(text);
}

std::optional<bool> parse_boolean(std::string_view text) {
    const std::string word = lower_case(trim(text));
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
    return std::nullopt;
}

void warn_once(const std::string& key, const std::string& message) {
    static std::mutex mutex;
    // Never destroyed: a build may still warn as the process exits.
    static auto& seen = *new std::set<std::string>;
    const std::lock_guard lock(mutex);
    if (seen.insert(key).second) std::fprintf(stderr, "keel: %s\n", printable(message, true).c_str());
}

}  // namespace keel
