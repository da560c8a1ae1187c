// What the command line and the sweep share: tables, progress, and the way in which they end.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "keel/element_type.hpp"

namespace keel {

/// Control characters, C1 too, and bytes that are not UTF-8 become escapes, so that a name from a file cannot drive the
/// terminal. Every Error and every warning goes through this.
std::string printable(std::string_view text, bool keep_lines = false);

using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows);

/// One line on standard error that is redrawn in place, and cleared at the end. Without a terminal it shows nothing.
class ProgressLine {
public:
    ProgressLine() = default;
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine() { show(""); }

    void show(const std::string& text);
    void show(std::size_t done, std::size_t total, const std::string& current);

private:
    bool is_shown_ = false;
};

/// The two sides of KEY=VALUE.
std::pair<std::string, std::string> split_setting(const std::string& setting);

/// Sizes between commas or x's, such as 1,128.
Shape parse_shape(const std::string& text);

enum ExitStatus { exit_success = 0, exit_failed = 1, exit_bad_input = 2 };

/// Runs a program's body, and turns what it throws into one message and an exit status.
int run_main(const std::function<int()>& body);

}  // namespace keel
