// What the planners of attention for CPUs and for GPUs share: the host side of common/attention.cl, key_splits.cl and
// tile_summaries.cl.
#pragma once

#include "kernel_selector/variant.hpp"
#include "kernel_selector/variants/prologues.hpp"

namespace keel {

/// Up to this many queries, each is taken alone.
inline constexpr std::int64_t few_queries = 8;

void add_cpu_attentions(std::vector<Variant>& variants);
void add_gpu_attentions(std::vector<Variant>& variants);
void add_cpu_attention_alternatives(std::vector<Variant>& variants);
void add_gpu_attention_alternatives(std::vector<Variant>& variants);

/// The objections that all kernels have.
WhyNot why_not_attention(const KernelDesc& op);

/// A variant's sizes as tuning files name them. An entry counts only where all five match.
struct TunedSizes {
    int queries = 1;
    int keys = 1;  ///< of a tile, or the work-group of a kernel for few queries
    int rows = 1;
    int lanes = 1;
    int slices = 1;
};
std::map<std::string, int> parameters_of(const TunedSizes& sizes);

/// How the keys are divided, and the records that the parts leave.
struct KeySplits {
    std::int64_t count = 1;
    std::int64_t keys = 0;  ///< in each
    BufferArgument partials;

    /// SPLIT_PARAMS
    void add_to(Launch& launch) const {
        launch.add({partials, static_cast<std::int32_t>(count), static_cast<std::int32_t>(keys)});
    }
};

/// The units of key_splits.cl, before the keys are split.
struct HeadUnits {
    std::int64_t heads = 1;  ///< HEADS
    std::int64_t count = 0;
};

class AttentionPlanner {
public:
    struct Options {
        int vector_width = 1;
        bool rotates_first = false;     ///< whether a launch of its own rotates Q
        bool takes_any_length = false;  ///< whether the lengths of rows are arguments
    };

    AttentionPlanner(const KernelDesc& op, const DeviceFacts& device, const Options& options);

    std::int64_t batches() const { return op_.output.sizes[0]; }
    std::int64_t heads() const { return op_.output.sizes[1]; }
    std::int64_t queries() const { return op_.output.sizes[2]; }
    std::int64_t value_size() const { return op_.output.sizes[3]; }
    std::int64_t kv_heads() const { return op_.inputs[1].sizes[1]; }
    std::int64_t keys() const { return op_.inputs[1].sizes[2]; }
    std::int64_t head_size() const { return op_.inputs[1].sizes[3]; }
    std::int64_t group() const { return heads() / kv_heads(); }
    bool has_mask() const { return !op_.expression.terms.empty(); }
    const Arithmetic& arithmetic() const { return arithmetic_; }

    /// Q as the kernel reads it, after any launch that rotates or quantises it.
    const TensorView& query_view() const { return queries_.view; }

    /// attention.cl: its constants, and ATTENTION_PARAMS. The second reads copies of K and V, which need no key rows.
    Launch start(const std::string& kernel) const;
    Launch start(const std::string& kernel, const Operand& k, const Operand& v) const;

    /// For work-groups that each take `group_queries` queries through `group_keys` keys.
    void count_operations(Launch& launch, std::int64_t group_queries, std::int64_t group_keys) const;

    HeadUnits head_units(std::int64_t most_heads) const;

    /// Up to `wanted` splits of a multiple of `step` keys. One split leaves no records, unless `always_records`.
    KeySplits split_keys(std::int64_t wanted, std::int64_t step, bool always_records = false);

    /// Adds the constants and the parameters of tile_summaries.cl to both launches. It gives the number of tiles of
    /// queries that the mask has, plus the heads of K: each has a line of summaries.
    std::int64_t add_summaries(Launch& survey, Launch& main, int tile_queries, int tile_keys);

    KernelPlan plan;

private:
    Launch start(const std::string& kernel, const Operand& k, const Operand& v, bool has_key_rows) const;
    void define_constants(Jit& jit) const;
    std::int64_t mask_span(std::size_t axis) const;

    const KernelDesc& op_;
    Options options_;
    Arithmetic arithmetic_;
    Operand queries_;
    bool rotates_ = false;
};

/// attention_split.cl, with teams of `team`. A team of one is the portable kernel, and takes rows of any length.
Launch split_launch_of(const AttentionPlanner& planner, int team, const HeadUnits& units, const KeySplits& splits,
                       const DeviceFacts& device);

}  // namespace keel
