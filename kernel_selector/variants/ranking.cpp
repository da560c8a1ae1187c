// Argmax and top-k: one launch ranks runs of each row, and others merge the runs until one is left.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "base/elements.hpp"
#include "kernel_selector/variants/common.hpp"
#include "kernel_selector/variants/families.hpp"

namespace keel {
namespace {

// Elements of a run for each member of a team.
constexpr std::int64_t argmax_share = 128;
constexpr std::int64_t bitonic_share = 4;

// A lone work-item of a GPU is slow, so the portable variants cut a row short too.
constexpr std::int64_t portable_span = 1024;
constexpr std::int64_t runs_in_a_merge = 8;

// The sieve sorts once for each (capacity - k) entries that pass it.
constexpr std::int64_t least_capacity = 256;
constexpr std::int64_t capacity_per_kept = 4;

/// Runs in common/ranking.cl.
struct Runs {
    Runs(const KernelDesc& op, std::int64_t elements)
        : length(op.inputs[0].inner_size()),
          span(elements),
          count(ceil_div(length, span)),
          kept(std::min(op.output.inner_size(), span)),
          in_all_rows(count * op.output.block_count(1)) {}

    StructArgument argument() const { return {"Runs", {length, span, count, kept}}; }
    std::int64_t longest() const { return std::min(length, span); }

    std::int64_t length;
    std::int64_t span;
    std::int64_t count;
    std::int64_t kept;
    std::int64_t in_all_rows;
};

bool has_wide_keys(const KernelDesc& op) {
    return bit_width(op.inputs[0].type) == 64;
}

std::int64_t entry_bytes(const KernelDesc& op) {
    return has_wide_keys(op) ? 16 : 8;
}

double search_steps(std::int64_t count) {
    return static_cast<double>(std::bit_width(static_cast<std::uint64_t>(count)));
}

/// Builds the launches of a ranking. Runs go back and forth between two scratch buffers.
class Ranking {
public:
    Ranking(const KernelDesc& op, const DeviceFacts& device, std::int64_t span)
        : op_(op), device_(device), runs_(op, span), buffers_{plan_.add_scratch(0), plan_.add_scratch(0)} {}

    const Runs& runs() const { return runs_; }
    BufferArgument add_entries(std::int64_t count) { return plan_.add_scratch(bytes_of(count)); }

    /// The launch that reads the input, up to the end of its RANKED_PARAMS.
    Launch first_launch(const std::string& kernel, const Team& team) {
        const TensorView& input = op_.inputs[0];
        const bool is_signed = is_signed_integer(input.type) || has_wide_keys(op_);
        Launch launch{.kernel = kernel};
        launch.jit.type("INPUT_TYPE", input.type)
            .symbol("KEY_RULE", !is_integer(input.type) ? "real"
                                : is_signed             ? "signed"
                                                        : "unsigned");
        launch.add({input_buffer(0), view_argument(input), std::int32_t{op_.ranking().smallest_first}});
        add_teams(launch, team, runs_.in_all_rows, runs_.longest(), device_);
        add_ranked(launch);
        return launch;
    }

    KernelPlan finish(Launch first) && {
        plan_.launches.push_back(std::move(first));
        while (runs_.count > 1) plan_.launches.push_back(merge());
        return std::move(plan_);
    }

private:
    std::size_t bytes_of(std::int64_t entries) const { return static_cast<std::size_t>(entries * entry_bytes(op_)); }

    void add_ranked(Launch& launch) {
        std::size_t& bytes = plan_.scratch_bytes[buffers_[0].index];
        if (runs_.count > 1) bytes = std::max(bytes, bytes_of(runs_.in_all_rows * runs_.kept));
        launch.jit.flag("WIDE_KEYS", has_wide_keys(op_)).type("OUTPUT_TYPE", op_.output.type);
        launch.add(
            {runs_.argument(), buffers_[0], output_buffer, view_argument(op_.output), extent_argument(op_.output)});
    }

    Launch merge() {
        Launch launch{.kernel = "merge_runs"};
        launch.jit.integer("VEC", 1);
        add_spans(launch, TensorView::dense(op_.output.type, {runs_.in_all_rows, runs_.kept}), device_, 1);
        launch.operations *= runs_in_a_merge * search_steps(runs_.kept);
        launch.add({runs_.argument(), buffers_[0]});
        runs_ = Runs(op_, runs_.span * runs_in_a_merge);
        std::swap(buffers_[0], buffers_[1]);
        add_ranked(launch);
        return launch;
    }

    const KernelDesc& op_;
    const DeviceFacts& device_;
    Runs runs_;
    KernelPlan plan_;
    std::array<BufferArgument, 2> buffers_;  ///< the first takes the runs of the latest launch
};

/// A core is fast enough to take a whole row, which saves the launches that would merge its runs.
std::int64_t lone_span(const Team& team, const KernelDesc& op) {
    return team.vector_width > 1 ? op.inputs[0].inner_size() : portable_span;
}

KernelPlan plan_argmax(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    Ranking ranking(op, device, team.members > 1 ? team.members * argmax_share : lone_span(team, op));
    Launch launch = ranking.first_launch("argmax", team);
    if (team.members > 1) launch.local_memory = team.members * entry_bytes(op);
    return std::move(ranking).finish(std::move(launch));
}

KernelPlan plan_bitonic(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    const std::int64_t tile = team.members * bitonic_share;
    Ranking ranking(op, device, tile);
    const auto width = std::bit_ceil(static_cast<unsigned>(std::max<std::int64_t>(ranking.runs().longest(), 2)));
    Launch launch = ranking.first_launch("top_k_bitonic", team);
    launch.jit.integer("TILE", tile);
    launch.add({static_cast<std::int32_t>(width)});
    launch.local_memory = tile * entry_bytes(op);
    launch.operations *= search_steps(width) * search_steps(width) / 4;
    return std::move(ranking).finish(std::move(launch));
}

KernelPlan plan_sieve(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    Ranking ranking(op, device, lone_span(team, op));
    const Runs& runs = ranking.runs();
    const std::int64_t capacity = std::min(runs.longest(), std::max(least_capacity, capacity_per_kept * runs.kept));
    Launch launch = ranking.first_launch("top_k_sieve", team);
    const std::int64_t busy_items = std::min(launch.group_count() * launch.items_per_group(), runs.in_all_rows);
    launch.add({ranking.add_entries(busy_items * 2 * capacity), capacity});
    // At worst each element is sorted, in two loops for each byte of its key.
    launch.operations *= static_cast<double>(entry_bytes(op)) / 4;
    return std::move(ranking).finish(std::move(launch));
}

KernelPlan plan_top_k(const Team& team, const KernelDesc& op, const DeviceFacts& device) {
    return team.members > 1 ? plan_bitonic(team, op, device) : plan_sieve(team, op, device);
}

WhyNot why_not_ranking(const Team& /*team*/, const KernelDesc& op) {
    if (op.inputs[0].inner_size() <= std::numeric_limits<std::int32_t>::max()) return std::nullopt;
    return "its entries hold indices of 32 bits";
}

}  // namespace

void add_argmax_variants(std::vector<Variant>& variants) {
    add_team_variants(variants, OpKind::argmax, plan_argmax, why_not_ranking);
}

void add_top_k_variants(std::vector<Variant>& variants) {
    add_team_variants(variants, OpKind::top_k, plan_top_k, why_not_ranking);
}

}  // namespace keel
