#include "kernel_selector/jit.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/blocks.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "kernel_selector/weight_layout.hpp"

namespace keel {
namespace {

std::string runs_text(const std::vector<BitRun>& runs) {
    std::string text;
    for (const BitRun& run : runs) {
        text += fmt::format(" | read(block, i, {}, {}, {}, {}", run.start, run.width, run.place, run.first);
        for (const BitAxis& axis : run.axes) text += fmt::format(", {}, {}", axis.count, axis.stride);
        text += ")";
    }
    return "(0u" + text + ")";
}

/// Each point as a word of 4-bit codes has it: depths 0 to 3 in the low nibbles of its bytes, and 4 to 7 in the high.
std::string points_text(const IqGrid& grid) {
    std::string text;
    for (const std::uint32_t point : grid.points) {
        std::uint32_t word = 0;
        for (int i = 0; i < grid.length; ++i) word |= (point >> 4 * i & 0xFU) << (i % 4 * 8 + i / 4 * 4);
        text += fmt::format("{:#x},", word);
    }
    return text.empty() ? "0" : text;
}

/// The constants that formats/block_bits.cl lists.
void describe(Jit& jit, const BlockFormat& format) {
    std::array<std::uint32_t, 4> table{};
    for (std::size_t code = 0; code < format.table.size(); ++code)
        table.at(code / 4) |= static_cast<std::uint32_t>(format.table[code] + format.zero) << code % 4 * 8;
    const std::string name(format.name);
    const IqGrid& grid = format.grid;
    jit.integer(name + "_length", format.length)
        .integer(name + "_bytes", format.bytes)
        .integer(name + "_group", format.group)
        .integer(name + "_code_bits", format.code_bits)
        .integer(name + "_zero", format.zero)
        .flag(name + "_has_signed_codes", format.has_signed_codes)
        .flag(name + "_has_trits", format.has_trits)
        .flag(name + "_has_table", !format.table.empty())
        .code(name + "_table",
              fmt::format("(uint4)({:#x}u, {:#x}u, {:#x}u, {:#x}u)", table[0], table[1], table[2], table[3]))
        .code(name + "_codes(read, block, i)", runs_text(format.codes))
        .integer(name + "_point_length", grid.length)
        .code(name + "_points", points_text(grid))
        .integer(name + "_high_width", grid.high_width)
        .code(name + "_high_bits(read, block, i)", runs_text(grid.high_bits))
        .integer(name + "_sign_width", grid.sign_width)
        .integer(name + "_sign_group", grid.sign_group)
        .code(name + "_signs(read, block, i)", runs_text(grid.signs))
        .integer(name + "_extra_bits", extra_bits(format))
        .integer(name + "_scale_bytes", format.scale_bytes())
        .integer(name + "_scale_at", format.scattered_scale.empty() ? format.scale_at : -1)
        .code(name + "_scattered_scale(read, block, i)", runs_text(format.scattered_scale))
        .integer(name + "_offset_at", format.offset_at)
        .integer(name + "_factor_bits", format.factor_bits)
        .integer(name + "_factor_count", format.factor_count())
        .integer(name + "_factor_zero", format.factor_zero)
        .code(name + "_odd_factor_unit", float_literal(format.odd_factor_unit))
        .flag(name + "_has_factors_in_steps", has_factors_in_steps(format))
        .code(name + "_factors(read, block, i)", runs_text(format.factors));
}

}  // namespace

std::string float_literal(float value) {
    if (std::isnan(value)) return "NAN";
    if (std::isinf(value)) return value > 0 ? "INFINITY" : "(-INFINITY)";
    return fmt::format("({:.8e}f)", value);
}

std::string integer_literal(std::int64_t value) {
    return value == std::numeric_limits<std::int64_t>::min() ? "LONG_MIN" : fmt::format("({}L)", value);
}

Jit& Jit::integer(const std::string& name, std::int64_t value) {
    return code(name, std::to_string(value));
}
Jit& Jit::flag(const std::string& name, bool value) {
    return code(name, value ? "1" : "0");
}
Jit& Jit::type(const std::string& name, ElementType value) {
    if (is_block(value) && !defines(fmt::format("{}_length", to_string(value)))) {
        describe(*this, block_format(value));
        macros_["FOR_EACH_BLOCK_TYPE(X)"] += fmt::format(" X({})", to_string(value));
    }
    return symbol(name, to_string(value));
}

Jit& Jit::reals(const std::string& name, std::span<const float> values) {
    std::vector<std::string> literals;
    for (const float value : values) literals.push_back(float_literal(value));
    return code(name, join(literals, ", "));
}

Jit& Jit::symbol(const std::string& name, std::string_view value) {
    const auto is_word = [](char c) { return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z'); };
    if (value.empty() || !std::ranges::all_of(value, is_word))
        fail("JIT constant {} is no identifier: '{}'", name, value);
    return code(name, std::string(value));
}

Jit& Jit::code(const std::string& name, const std::string& value) {
    const auto [entry, added] = macros_.emplace(name, value);
    if (!added && entry->second != value) fail("JIT constant {} is set to both {} and {}", name, entry->second, value);
    return *this;
}

Jit& Jit::file(const std::string& name, const std::string& path) {
    files_[name] = path;
    return *this;
}

std::string Jit::text() const {
    std::string text;
    for (const auto& [name, path] : files_) text.append("// ").append(name).append(" is ").append(path).append("\n");
    for (const auto& [name, value] : macros_)
        text.append("#define ").append(name).append(" ").append(value).append("\n");
    return text;
}

const std::string* Jit::find_file(const std::string& name) const {
    const auto entry = files_.find(name);
    return entry == files_.end() ? nullptr : &entry->second;
}

}  // namespace keel
