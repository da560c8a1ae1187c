#include "kernel_selector/chain.hpp"

#include <bit>
#include <cstring>

#include "base/errors.hpp"

namespace keel {
namespace {

constexpr std::size_t least_products = 24;
// About a tenth of a second, since nothing can cancel a chain.
constexpr double most_operations_per_core = 8e9;
constexpr std::int64_t most_items = 1 << 20;

// Link in chain.cl. The counters get a cache line's worth, apart from the arguments that every core reads.
constexpr std::size_t link_words = 8;

std::string signature(std::size_t part) {
    return fmt::format("void part{}(long item, __global const long* words)", part);
}

/// Reads back what `add_link` writes.
std::string arguments_from_words(const Launch& launch) {
    std::string text;
    std::size_t word = 0;
    const auto read = [&]<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, BufferArgument>) {
            text += fmt::format(", (__global void*)words[{}]", word++);
            if (value.role == BufferArgument::Role::fault) text += fmt::format(", words[{}]", word++);
        } else if constexpr (std::is_same_v<Value, StructArgument>) {
            text += fmt::format(", *(__global const {}*)(words + {})", value.type, word);
            word += value.fields.size();
        } else if constexpr (std::is_same_v<Value, float>) {
            text += fmt::format(", as_float((int)words[{}])", word++);
        } else {
            text += fmt::format(", words[{}]", word++);
        }
    };
    for (const Argument& argument : launch.arguments) std::visit(read, argument);
    return text;
}

std::string as_function(const Launch& launch, std::size_t part, const Templates& templates, const DeviceFacts& device) {
    std::string source = templates.source(launch.kernel, launch.jit);
    const std::string entry = entry_of(launch.kernel);
    const std::size_t start = source.find(entry);
    if (start != std::string::npos) source.replace(start, entry.size(), "static void run_item(long chain_item, ");
    return fmt::format(
        "#undef get_global_id\n#define get_global_id(axis) chain_item\n"
        "#undef get_global_size\n#define get_global_size(axis) {}\n"
        "{}__attribute__((noinline)) {} {{ run_item(item{}); }}\n",
        device.compute_units, source, signature(part), arguments_from_words(launch));
}

}  // namespace

bool can_chain(const Launch& launch, const DeviceFacts& device) {
    return device.chains_launches && launch.items != Items::other && launch.items_per_group() == 1 &&
           launch.local_memory == 0 && launch.group_count() == launch.groups[0] && launch.groups[0] <= most_items;
}

bool is_worth_chaining(const std::vector<const Launch*>& launches, const DeviceFacts& device) {
    std::size_t products = 0;
    double operations = 0;
    for (const Launch* launch : launches) {
        if (launch->items == Items::by_ticket || launch->kernel.starts_with("convolution")) ++products;
        operations += launch->operations;
    }
    return products >= least_products &&
           operations < most_operations_per_core * static_cast<double>(device.compute_units);
}

std::vector<std::string> chain_sources(const std::vector<Launch>& parts, const Templates& templates,
                                       const DeviceFacts& device) {
    std::vector<std::string> sources(1);
    std::string declarations;
    std::string cases;
    for (std::size_t part = 0; part < parts.size(); ++part) {
        sources.push_back(as_function(parts[part], part, templates, device));
        declarations += signature(part) + ";";
        cases += fmt::format("case {0}: part{0}(item, words); break; ", part);
    }
    Jit jit;
    jit.code("DECLARE_PARTS", declarations).code("CALL_PART(part, item, words)", "switch (part) { " + cases + "}");
    sources[0] = templates.source("chain", jit);
    return sources;
}

void add_link(std::vector<std::int64_t>& table, const Launch& launch, std::size_t part, int step,
              const DeviceFacts& device, const std::function<std::int64_t()>& next_buffer) {
    const std::size_t start = table.size();
    table.resize(start + link_words);
    const auto write = [&]<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, BufferArgument>) {
            table.push_back(next_buffer());
            if (value.role == BufferArgument::Role::fault) table.push_back(step);
        } else if constexpr (std::is_same_v<Value, StructArgument>) {
            table.insert(table.end(), value.fields.begin(), value.fields.end());
        } else if constexpr (std::is_same_v<Value, float>) {
            table.push_back(std::bit_cast<std::int32_t>(value));
        } else {
            table.push_back(value);
        }
    };
    for (const Argument& argument : launch.arguments) std::visit(write, argument);
    table.resize((table.size() + link_words - 1) / link_words * link_words);

    // A kernel with tickets counts on the number that get_global_size gives it.
    const std::int64_t items = launch.items == Items::by_ticket ? device.compute_units : launch.groups[0];
    const std::array header = {static_cast<std::int32_t>(part), static_cast<std::int32_t>(items),
                               static_cast<std::int32_t>(table.size() - start)};
    std::memcpy(&table[start], header.data(), sizeof header);
}

}  // namespace keel
