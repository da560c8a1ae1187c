// Connectionist temporal classification: minus the logarithm of the probability of all paths that spell the labels.
//
//   logarithms  f32 [B, T, C]  of each class's probability in each frame
//   labels      i64 [B, L]
//   sizes       i64 [B, 3]     each sequence's count of frames, its count of labels, and the blank's class
//
// The output is [B], and is infinite where no path fits. A count or a class that is out of range is an error.
#pragma once

namespace keel {

struct CtcLossParams {
    bool merges_repeats = true;  ///< whether a path spells a run of one class as one label
    bool operator==(const CtcLossParams&) const = default;
};

}  // namespace keel
