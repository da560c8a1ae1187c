// Philox on the host: its fallback, and the cases for its kernel.
#include "backends/cpu/fallback.hpp"
#include "ops/case.hpp"

namespace keel::cpu::random_fallback {
namespace {

constexpr std::int64_t block_words = 4;
constexpr int rounds = 10;

std::array<std::uint32_t, block_words> philox(std::uint64_t key, std::uint64_t block, std::uint64_t stream) {
    const auto low = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
    const auto high = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32); };
    std::array words = {low(block), high(block), low(stream), high(stream)};
    for (std::uint32_t round = 0; round < rounds; ++round) {
        const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
        const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
        words = {high(second) ^ words[1] ^ (low(key) + round * 0x9E3779B9U), low(second),
                 high(first) ^ words[3] ^ (high(key) + round * 0xBB67AE85U), low(first)};
    }
    return words;
}

void random_bits(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const auto start = [&](std::int64_t i) {
        return load_bits(op.inputs[0].type, pointers.inputs[0], op.inputs[0].block_offset(i, 0));
    };
    const std::uint64_t key = start(0);
    const std::uint64_t first_block = start(1);
    const std::int64_t count = op.output.count();
    for_each_index(ceil_div(count, block_words), rounds * block_words, [&](std::int64_t block) {
        const auto words = philox(key, first_block + static_cast<std::uint64_t>(block), op.random_bits().stream);
        for (std::int64_t i = block * block_words; i < std::min((block + 1) * block_words, count); ++i)
            store_integer(op.output.type, pointers.output, op.output.block_offset(i, 0), words.at(i % block_words));
    });
}

const Registered<Fallback> registered(OpKind::random_bits, {.run = random_bits});

}  // namespace
}  // namespace keel::cpu::random_fallback

namespace keel::check::random_cases {
namespace {

Case& add(std::vector<Case>& cases, const std::string& name, std::int64_t count, const std::vector<double>& start,
          std::uint64_t stream) {
    Case& made = cases.emplace_back(name, OpKind::random_bits);
    made.op.params = RandomBitsParams{stream};
    made.add_input(ElementType::i64, {2}, repeating(start));
    made.set_output(ElementType::u32, {count});
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    add(cases, "a counter that passes 32 bits", shape[0] * shape[1], {-0x1.23456789p60, 0x1p32 - 2},
        0xFEDCBA9876543210);
}

/// The known answers of the generator's authors.
void add_hard(std::vector<Case>& cases) {
    add(cases, "all zeros", 4, {0, 0}, 0).expected = {0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8};
    add(cases, "all ones", 4, {-1, -1}, ~std::uint64_t{0}).expected = {0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD};
}

const Registered<CaseSet> registered(OpKind::random_bits, {.random = add_random, .hard = add_hard});

}  // namespace
}  // namespace keel::check::random_cases
