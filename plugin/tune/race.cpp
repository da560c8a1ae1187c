#include "tune/race.hpp"

#include <cmath>
#include <thread>

#include "base/stopwatch.hpp"

namespace keel::tune {
namespace {

double time_of(const Contestant& contestant, int repeats) {
    const Stopwatch stopwatch;
    contestant.run(repeats);
    return stopwatch.milliseconds() / repeats;
}

}  // namespace

void race(std::vector<Contestant>& contestants, const Pace& pace) {
    std::vector<int> repeats;
    for (const Contestant& contestant : contestants) {
        contestant.run(1);
        repeats.push_back(static_cast<int>(std::ceil(pace.turn_milliseconds / time_of(contestant, 1))));
    }
    for (int round = 0; round < pace.rounds; ++round) {
        for (std::size_t i = 0; i < contestants.size(); ++i) {
            std::this_thread::sleep_for(std::chrono::milliseconds(pace.pause_milliseconds));
            contestants[i].run(repeats[i] / 4);
            contestants[i].milliseconds.push_back(time_of(contestants[i], repeats[i]));
        }
    }
}

std::vector<double> speed_ratios(const Contestant& contestant, const Contestant& other) {
    std::vector<double> ratios;
    for (std::size_t round = 0; round < other.milliseconds.size(); ++round)
        ratios.push_back(other.milliseconds[round] / contestant.milliseconds[round]);
    return ratios;
}

double speed_ratio(const Contestant& contestant, const Contestant& other) {
    return median(speed_ratios(contestant, other));
}

}  // namespace keel::tune
