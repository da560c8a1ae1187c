#pragma once

#include <string>
#include <string_view>

#include "base/terminal.hpp"

namespace keel {

/// Any text as text of a page, also inside a quoted attribute.
inline std::string escaped(std::string_view text, bool keep_lines = false) {
    std::string result;
    for (const char letter : printable(text, keep_lines)) {
        const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
        result += is_markup ? "&#" + std::to_string(int{letter}) + ";" : std::string(1, letter);
    }
    return result;
}

/// The head of a page that can run no script and load nothing, with the rules that Keel's pages share and its own.
inline std::string page_start(std::string_view title, std::string_view style) {
    return R"(<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>)" + escaped(title) +
           R"(</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 1120px; margin: 24px auto; padding: 0 20px; }
h1 { font-size: 24px; margin: 0; overflow-wrap: anywhere; }
p { margin: 4px 0; overflow-wrap: anywhere; } .quiet { color: #5b6573; font-size: 13px; }
.verdict { border-left: 4px solid #c2410c; background: #fff4ec; padding: 6px 12px; margin: 10px 0; }
.verdict.good { border-color: #0b62c4; background: #eef5fd; }
table { border-collapse: collapse; font-size: 13px; width: 100%; }
th, td { text-align: left; border-bottom: 1px solid #e3e7ec; })" +
           std::string(style) + "</style>\n";
}

}  // namespace keel
