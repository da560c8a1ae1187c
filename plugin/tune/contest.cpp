#include "tune/contest.hpp"

#include <algorithm>
#include <ranges>

#include "base/stopwatch.hpp"

namespace keel::tune {
namespace {

constexpr Pace final_race = {.rounds = 11, .turn_milliseconds = 20};

// A challenger must win by more than a noisy machine's drift, in all but a few rounds.
constexpr double least_gain = 1.04;
constexpr int most_rounds_lost = 2;

// A tile does not race where the op has over this many times the rows that the tile is for.
constexpr std::int64_t niche_slack = 2;

bool is_plausible(const Variant& variant, const KernelDesc& op, const DeviceFacts& facts) {
    const Niche& niche = variant.niche;
    return niche.device == facts.kind && (niche.vector_width == 0 || niche.vector_width == facts.vector_width) &&
           op.selection_size() / niche_slack <= niche.most_size &&
           (op.selection_size() > 1 || niche.most_size < Niche{}.most_size || !op.sums_products());
}

}  // namespace

std::vector<const Variant*> challengers(const Variant& chosen, const KernelDesc& op, const DeviceFacts& facts) {
    std::vector<const Variant*> found;
    for (const std::vector<Variant>* variants : {&alternatives(), &registry()}) {
        for (const Variant& variant : *variants) {
            if (&variant != &chosen && variant.op == op.kind() && is_plausible(variant, op, facts) &&
                !why_not(variant, op, facts) && variant.arithmetic(op) == chosen.arithmetic(op))
                found.push_back(&variant);
        }
    }
    // Variants of the same template and range of sizes come first, since time may run out.
    std::ranges::stable_sort(found, {}, [&](const Variant* variant) {
        const bool is_same_kernel =
            std::ranges::equal(std::views::keys(variant->parameters), std::views::keys(chosen.parameters));
        return std::pair(!is_same_kernel, variant->niche.most_size != chosen.niche.most_size);
    });
    return found;
}

void check_off_the_tile(Backend& backend, const DeviceFacts& facts, const Workload& workload, const Variant& variant) {
    Shape shape = workload.shape;
    shape[0] = shape[0] == 1 ? 1 : 13;
    shape[1] = shape.size() == 3 ? 83 : shape[1] + 3;
    check::Case ragged = workload.make(shape);
    allow_for_large_sums(ragged);
    if (!why_not(variant, ragged.op, facts)) Bench(backend, ragged).run(*backend.prepare(ragged.op, {variant.name}));
}

Winner decide(const std::vector<Contestant>& field) {
    const Contestant& standard = field[0];
    const auto leader = std::max_element(field.begin() + 1, field.end(), [&](const Contestant& a, const Contestant& b) {
        return speed_ratio(a, standard) < speed_ratio(b, standard);
    });
    if (leader == field.end() || speed_ratio(*leader, standard) < 1) return {standard.name};
    std::vector<Contestant> pair = {{standard.name, standard.run}, {leader->name, leader->run}};
    race(pair, final_race);
    const std::vector<double> ratios = speed_ratios(pair[1], pair[0]);
    if (median(ratios) < least_gain ||
        std::ranges::count_if(ratios, [](double ratio) { return ratio < 1; }) > most_rounds_lost)
        return {standard.name};
    return {leader->name, median(ratios)};
}

}  // namespace keel::tune
