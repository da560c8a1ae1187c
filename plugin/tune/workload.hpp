// Ops with made-up data, in the shapes of a model or of a standard set. The tuner, the sweep and the report time these.
#pragma once

#include <cmath>

#include "ops/case.hpp"

namespace keel::tune {

/// Beyond the last cache of any processor or GPU.
inline constexpr std::size_t uncached_bytes = std::size_t{640} << 20;

struct Decoder {
    const char* name;
    std::int64_t width;
    std::int64_t hidden;
    std::int64_t heads;
    std::int64_t kv_heads;
    std::int64_t vocabulary;
    std::int64_t layers;

    constexpr std::int64_t head_size() const { return width / heads; }
};
inline constexpr Decoder llama_3_8b = {"Llama-3-8B", 4096, 14336, 32, 8, 128256, 32};

/// The sizes are M,N,K for a matmul, queries, keys and a head's size for attention, and else rows and length.
struct Workload {
    OpKind op;
    std::string type;
    Shape shape;
    std::function<check::Case(const Shape&)> make;  ///< for `shape`, or for other sizes

    /// The products that the result needs, or 0 where it is no sum of products.
    double products = 0;
    std::string model;   ///< whose shape it is
    KernelDesc outline;  ///< for the tuner: the fields that selection reads, and no data

    /// One row reads each weight once, so memory bounds it.
    bool streams_weights() const { return op == OpKind::fully_connected && shape[0] == 1; }
};

inline double products_of(const Shape& shape) {
    return static_cast<double>(element_count(shape));
}

Workload fully_connected(const std::string& type, const check::WeightFormat& format, Shape shape,
                         const Promise& promise);

Workload attention(const Shape& shape, const Decoder& model, ElementType cache, bool is_causal);

/// What `keel tune` times where it has no model.
std::vector<Workload> standard_workloads(const PrecisionSettings& settings);

/// Nothing, for an op that is not tuned. With `one_row`, the same op as a decoding step has it.
std::optional<Workload> workload_like(const KernelDesc& op, bool one_row);

/// Each input, weight and output, counted once.
double bytes_of(const KernelDesc& op);

/// The Euclidean norm of the difference, over that of the right answer.
template <typename Values>
double relative_error(const Values& got, const Values& right) {
    double distance = 0;
    double size = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
        distance += (got[i] - right[i]) * (got[i] - right[i]);
        size += right[i] * right[i];
    }
    return std::sqrt(distance / size);
}

}  // namespace keel::tune
