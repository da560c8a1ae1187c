#include "base/terminal.hpp"

#include <algorithm>
#include <cstdio>

#include "base/errors.hpp"
#include "base/os_process.hpp"
#include "base/text.hpp"

namespace keel {

namespace {

/// The bytes of the character at the start of `text`, or 0 where that is a control character or is not UTF-8.
std::size_t printable_length(std::string_view text) {
    const auto byte = [&](std::size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0; };
    const int first = byte(0);
    if (first < 0x80) return first >= 0x20 && first != 0x7F ? 1 : 0;
    if (first < 0xC2 || first > 0xF4) return 0;
    // These bounds leave out the C1 controls, a character spelled in more bytes than it needs, and surrogates.
    const int least = first == 0xC2 || first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    const int most = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    if (byte(1) < least || byte(1) > most) return 0;
    const std::size_t length = first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
    for (std::size_t at = 2; at < length; ++at) {
        if ((byte(at) & 0xC0) != 0x80) return 0;
    }
    return length;
}

}  // namespace

std::string printable(std::string_view text, bool keep_lines) {
    std::string result;
    while (!text.empty()) {
        const std::size_t length = keep_lines && text[0] == '\n' ? 1 : printable_length(text);
        result += length != 0 ? text.substr(0, length) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

void print_table(const Table& rows) {
    std::vector<std::size_t> widths;
    for (const auto& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column + 1 < row.size(); ++column)
            widths[column] = std::max(widths[column], printable(row[column]).size());
    }
    for (const auto& row : rows) {
        std::string line;
        for (std::size_t column = 0; column < row.size(); ++column)
            line += fmt::format("{:{}}  ", printable(row[column]), std::max<std::size_t>(widths[column], 1));
        fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

void ProgressLine::show(const std::string& text) {
    constexpr std::size_t narrow_terminal = 79;
    if (!os::standard_error_is_terminal() || (text.empty() && !is_shown_)) return;
    // The cursor goes back to the start, so that a warning overwrites the line.
    std::fprintf(stderr, "\x1b[K%s\r", printable(text).substr(0, narrow_terminal).c_str());
    is_shown_ = !text.empty();
}

void ProgressLine::show(std::size_t done, std::size_t total, const std::string& current) {
    constexpr std::size_t bar_width = 20;
    const std::size_t filled = bar_width * done / std::max<std::size_t>(total, 1);
    show(fmt::format("[{:{}}] {}/{} {}", std::string(filled, '#'), bar_width, done, total, current));
}

std::pair<std::string, std::string> split_setting(const std::string& setting) {
    const auto equals = setting.find('=');
    if (equals == std::string::npos) refuse("a setting is KEY=VALUE, not '{}'", setting);
    return {setting.substr(0, equals), setting.substr(equals + 1)};
}

Shape parse_shape(const std::string& text) {
    std::string_view sizes = trim(text);
    if (sizes.starts_with('[') && sizes.ends_with(']')) sizes = sizes.substr(1, sizes.size() - 2);
    Shape shape;
    for (const std::string& part : split(sizes, sizes.find('x') == std::string_view::npos ? ',' : 'x')) {
        const auto size = parse_integer(part);
        if (!size || *size < 0) refuse("'{}' is not a shape: write sizes between commas, such as 1,128", text);
        shape.push_back(*size);
    }
    return shape;
}

int run_main(const std::function<int()>& body) {
    const auto report = [](const char* message, ExitStatus status) {
        std::fprintf(stderr, "keel: %s\n", printable(message, true).c_str());
        return status;
    };
    os::reset_child_signal();
    try {
        const int status = body();
        return std::fflush(stdout) == 0 ? status : report("cannot write to standard output", exit_failed);
    } catch (const InputError& error) {
        return report(error.what(), exit_bad_input);
    } catch (const std::bad_alloc&) {
        return report("out of memory", exit_failed);
    } catch (const std::exception& error) {
        return report(error.what(), exit_failed);
    }
}

}  // namespace keel
