// What the planners of all matmul kernels share: the left operand, the weights, experts and the arithmetic's constants.
#pragma once

#include <initializer_list>

#include "kernel_selector/variants/prologues.hpp"

namespace keel {

/// A kernel that norms and quantises its own rows, by common/staging.cl.
struct Staging {
    std::string_view space;  ///< the address space that holds them
    std::int64_t depth = 0;  ///< the largest K that there is room for
    std::int64_t team = 1;   ///< work-items that share the rows
};

/// How a kernel reads its left operand.
struct LeftForm {
    int record_rows = 1;      ///< RECORD_ROWS in common/records.cl
    bool wide_codes = false;  ///< WIDE_CODES there
    bool for_panel = false;   ///< FOR_PANEL
    bool centred = false;     ///< CENTRED
    int vector_width = 1;     ///< of the kernel. A norm sums in as many lanes, as it does where the kernel stages rows
    std::optional<Staging> staging;
};

/// A planner calls `prepare_left`, then `begin`, adds its own constants and arguments, and ends with `finish`.
class MatmulPlanner {
public:
    MatmulPlanner(Path path, const KernelDesc& op, const DeviceFacts& device, const LeftForm& form = {});

    std::int64_t depth() const { return op_.inputs[0].inner_size(); }
    std::int64_t padded_depth() const { return round_up(depth(), packed_depth_step); }
    std::int64_t rows() const { return op_.output.inner_size(1); }
    std::int64_t columns() const { return op_.output.inner_size(); }
    std::int64_t batches() const { return op_.output.block_count(2); }
    const Arithmetic& arithmetic() const { return arithmetic_; }

    bool half_codes() const { return path_ == Path::half_products; }
    bool has_records() const { return arithmetic_.integer_sums || half_codes(); }
    bool refines() const { return arithmetic_.refinement != Refinement::none; }
    std::int64_t record_bytes() const;
    /// One plane of records holds the codes, and a second the remainders that do not fit in those.
    int planes() const { return refines() && !form_.wide_codes ? 2 : 1; }

    /// Adds the launches that norm, round or quantise the activations, and gives what the matmul reads:
    /// the records of common/records.cl, or f32.
    Operand prepare_left();

    /// For a planner with a quantising kernel of its own, in the place of `prepare_left`. It gives the activations
    /// that the kernel reads by common/source.cl. `norms` says whether that applies the norm, if `can_norm_on_reading`.
    Operand source_rows(bool norms);
    bool can_norm_on_reading() const;
    /// common/source.cl: its constants, and NORM_PARAMS.
    void add_source(Launch& launch, const Operand& source, std::int64_t team, bool norms) const;
    /// The constants of common/records.cl.
    void define_records(Jit& jit) const;

    /// A launch with MATMUL_PARAMS, the decoder, the epilogue, the stages' macros and RESULTS.
    Launch begin(std::string kernel, const Operand& left, int prefetch_bytes = 0);

    /// Gives the launch a work-group for each block of the output, and counts its operations.
    /// `group_columns` are those of one matrix.
    void cover_output(Launch& launch, std::int64_t group_rows, std::int64_t group_columns) const;

    /// For more scratch buffers and launches.
    KernelPlan& plan() { return plan_; }
    KernelPlan finish(Launch last);

private:
    bool converts() const;
    bool norms_on_reading() const;
    std::string_view left_space() const { return form_.staging ? form_.staging->space : "__global"; }
    Operand quantised(const Operand& source);
    void add_right(Launch& launch, int prefetch_bytes);
    void add_experts(Launch& launch) const;

    Path path_;
    LeftForm form_;
    const KernelDesc& op_;
    const DeviceFacts& device_;
    Arithmetic arithmetic_;
    KernelPlan plan_;
};

/// The objections of every matmul kernel.
WhyNot why_not_matmul(const KernelDesc& op, std::int64_t most_depth = std::int64_t{1} << 30);

/// Such as fc_bf_tiled_q8_4x16_avx2.
std::string matmul_name(OpKind op, Path path, int rows, int columns, std::string_view suffix);

/// A matmul variant's sizes as tuning files name them. An entry counts only where all eight match.
struct TunedTile {
    int rows = 1;
    int vectors = 1;
    int item_rows = 0;
    int item_tiles = 1;
    int lanes = 1;
    int slices = 1;
    int prefetch_bytes = 0;
    int panel_depth = 256;

    std::map<std::string, int> parameters() const;
};

/// Copies of a tile in which one field has other values, each with a suffix such as "_r8". `keel tune` times them.
template <class Tile>
void add_neighbours(std::vector<std::pair<std::string, Tile>>& found, const Tile& tile, int Tile::* field,
                    const char* letter, std::initializer_list<int> values) {
    for (const int value : values) {
        if (tile.*field != value)
            found.emplace_back(std::string("_") + letter + std::to_string(value), tile).second.*field = value;
    }
}

}  // namespace keel
