// Timing on a noisy machine: contestants take turns in each round, and a ratio is taken round by round.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace keel::tune {

struct Contestant {
    std::string name;
    std::function<void(int)> run;  ///< does the work so many times, and waits for it
    bool is_peer = false;
    bool is_chosen = false;
    std::vector<double> milliseconds;  ///< for one piece of work, in each round
};

struct Pace {
    int rounds = 7;
    double turn_milliseconds = 60;
    int pause_milliseconds = 0;  ///< OpenMP's threads spin after their work, and would take a core from the next turn
};

void race(std::vector<Contestant>& contestants, const Pace& pace);

/// The other's time over this one's, in each round.
std::vector<double> speed_ratios(const Contestant& contestant, const Contestant& other);

/// Their median.
double speed_ratio(const Contestant& contestant, const Contestant& other);

}  // namespace keel::tune
