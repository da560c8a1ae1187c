// The winners of `keel tune`, and which of them serves an op.
#pragma once

#include "kernel_selector/variant.hpp"

namespace keel {

/// What an op must share with the one that was timed.
struct TuningKey {
    std::string op;
    std::string form;       ///< its types, and the arithmetic of its default variant
    std::int64_t rows = 0;  ///< the end of its range of rows, or 0 for the last range
    Shape sizes;            ///< N and K, a head's size, or a row's length

    auto operator<=>(const TuningKey&) const = default;
};

/// Nothing, for an op that is not tuned.
std::optional<TuningKey> tuning_key(const KernelDesc& op, const Arithmetic& arithmetic);

struct TunedVariant {
    std::string variant;
    std::map<std::string, int> parameters;
    double speedup = 1;  ///< over the default, when it was timed
};
using TuningTable = std::map<TuningKey, TunedVariant>;

struct Tuning {
    TuningTable device;
    TuningTable family;
};

/// The variant of the entry that is nearest in sizes, within a factor of two on each, where this release has it.
const Variant* find_tuned(const TuningTable& table, const TuningKey& key);

}  // namespace keel
