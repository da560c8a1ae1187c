// Timing on a noisy machine: contestants take turns in each round, and a ratio is taken round by round.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace keel::sweep {

struct Contestant {
    std::string name;
    std::function<void(int)> run;  ///< does the work so many times, and waits for it
    bool is_peer = false;
    bool is_chosen = false;
    std::vector<double> milliseconds;  ///< for one piece of work, in each round
};

void race(std::vector<Contestant>& contestants, int rounds);

/// The median over the rounds of the other's time over this one's.
double speed_ratio(const Contestant& contestant, const Contestant& other);

}  // namespace keel::sweep
