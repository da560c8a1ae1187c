#include "tests/perf/race.hpp"

#include <cmath>
#include <thread>

#include "base/stopwatch.hpp"

namespace keel::sweep {
namespace {

constexpr double turn_milliseconds = 60;
// OpenMP's threads spin for a while after their work, and would take a core from the next contestant.
constexpr std::chrono::milliseconds pause_between_turns{25};

double time_of(const Contestant& contestant, int repeats) {
    const Stopwatch stopwatch;
    contestant.run(repeats);
    return stopwatch.milliseconds() / repeats;
}

}  // namespace

void race(std::vector<Contestant>& contestants, int rounds) {
    std::vector<int> repeats;
    for (const Contestant& contestant : contestants) {
        contestant.run(1);
        repeats.push_back(static_cast<int>(std::ceil(turn_milliseconds / time_of(contestant, 2))));
    }
    for (int round = 0; round < rounds; ++round) {
        for (std::size_t i = 0; i < contestants.size(); ++i) {
            std::this_thread::sleep_for(pause_between_turns);
            contestants[i].run(repeats[i] / 4);
            contestants[i].milliseconds.push_back(time_of(contestants[i], repeats[i]));
        }
    }
}

double speed_ratio(const Contestant& contestant, const Contestant& other) {
    std::vector<double> ratios;
    for (std::size_t round = 0; round < other.milliseconds.size(); ++round)
        ratios.push_back(other.milliseconds[round] / contestant.milliseconds[round]);
    return median(ratios);
}

}  // namespace keel::sweep
