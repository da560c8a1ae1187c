// Rounding at each stage of an op, with the counts that an audit asks for. It mirrors common/tallies.cl.
#pragma once

#include <atomic>
#include <cmath>

#include "base/floats.hpp"
#include "kernel_selector/tallies.hpp"

namespace keel::cpu {

inline float round_to(Precision precision, float value) {
    return precision == Precision::f16    ? round_to_f16(value)
           : precision == Precision::bf16 ? round_to_bf16(value)
                                          : value;
}

struct Stages {
    Tallies* tallies = nullptr;

    /// Gives `rounded`.
    float note(Stage stage, float exact, float rounded) const {
        if (tallies == nullptr || rounded == exact || (std::isfinite(rounded) && rounded != 0)) return rounded;
        const Event event = rounded == 0 ? Event::underflow : std::isnan(rounded) ? Event::nan : Event::overflow;
        ++std::atomic_ref(tallies->at(stage, event));
        return rounded;
    }

    float round(Stage stage, Precision precision, float value) const {
        return note(stage, value, round_to(precision, value));
    }
    float store(Precision precision, float value) const { return round(Stage::store, precision, value); }

    /// `next` is `sum` with one more term.
    float accumulate(Precision precision, float sum, float next) const {
        return std::isnan(sum) ? sum : round(Stage::accumulator, precision, next);
    }
};

}  // namespace keel::cpu
