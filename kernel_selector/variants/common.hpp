// The host side of what templates share: each function here mirrors one file of kernels_cl/.
#pragma once

#include "kernel_selector/variant.hpp"

namespace keel {

inline constexpr BufferArgument weights_buffer{BufferArgument::Role::weights};
inline constexpr BufferArgument output_buffer{BufferArgument::Role::output};
inline constexpr BufferArgument fault_buffer{BufferArgument::Role::fault};
inline constexpr BufferArgument counter_buffer{BufferArgument::Role::counter};
constexpr BufferArgument input_buffer(std::size_t index) {
    return {BufferArgument::Role::input, index};
}

/// The work-group for kernels whose work-items do not cooperate. It is fixed, since PoCL compiles again for each size.
std::int64_t plain_group_size(const DeviceFacts& device);

/// output.cl: OUTPUT_PARAMS and the fused expression.
void add_output(Launch& launch, const KernelDesc& op);

/// packed.cl and the decoder: the constants, and the two parameters.
void add_packed_weights(Launch& launch, const WeightLayout& weights, int prefetch_bytes);

/// Turns on a route, or none where it is the twin.
void define_route(Jit& jit, Route route);
WhyNot why_not_route(Route route, std::string_view what);

/// sub_groups.cl
void define_sub_groups(Jit& jit, const DeviceFacts& device);

/// Lets a float kernel of this width use AVX2 by name, where the device has it.
void define_float_instructions(Jit& jit, int vector_width, const DeviceFacts& device);

/// moments.cl
void define_moments(Jit& jit, const NormParams& params);

/// tickets.cl: TICKET_PARAMS and the launch's size.
void add_tickets(Launch& launch, std::int64_t tickets, const DeviceFacts& device);
WhyNot why_not_tickets(const DeviceFacts& device);

/// spans.cl: SPAN_PARAMS and the launch's size. A span is a multiple of `least_span`.
void add_spans(Launch& launch, const TensorView& output, const DeviceFacts& device, std::int64_t least_span);

/// The same, for a kernel that uses FOR_EACH_SPAN.
void add_joined_spans(Launch& launch, const TensorView& output, const DeviceFacts& device, std::int64_t least_span);

/// How an op that sums over rows divides its work.
struct Team {
    int members = 1;
    int vector_width = 1;
    bool sub_groups = false;
};

/// team.cl: `rows` and `rows_per_team`, and the launch's size.
void add_teams(Launch& launch, const Team& team, std::int64_t rows, std::int64_t length, const DeviceFacts& device);

/// Adds the CPU, GPU and portable variants of such an op.
using TeamPlanner = KernelPlan (*)(const Team&, const KernelDesc&, const DeviceFacts&);
using TeamCheck = WhyNot (*)(const Team&, const KernelDesc&);
void add_team_variants(std::vector<Variant>& variants, OpKind op, TeamPlanner plan, TeamCheck check = nullptr);

}  // namespace keel
