#include "backends/ocl/progress.hpp"

#include <fmt/core.h>

#include <atomic>
#include <chrono>

#include "base/os.hpp"
#include "base/terminal.hpp"

namespace keel::ocl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds silent_time{2};
constexpr std::chrono::seconds longest_pause{1};
constexpr std::chrono::milliseconds first_redraw{20};
constexpr std::chrono::milliseconds later_redraws{250};

std::atomic<Clock::time_point> first_start;
std::atomic<Clock::time_point> last_sign;

}  // namespace

ShownWait::ShownWait(bool is_wanted, std::function<std::string()> describe) {
    if (!is_wanted || !os::standard_error_is_terminal()) return;
    const Clock::time_point start = Clock::now();
    if (start - last_sign.exchange(start) > longest_pause) first_start = start;
    drawing_ = std::async(std::launch::async, [end = end_.get_future(), describe = std::move(describe)] {
        ProgressLine line;
        for (auto pause = first_redraw; end.wait_for(pause) != std::future_status::ready; pause = later_redraws) {
            const auto taken =
                std::chrono::floor<std::chrono::seconds>((last_sign = Clock::now()) - first_start.load());
            if (taken >= silent_time) line.show(fmt::format("keel: {} ({} s)", describe(), taken.count()));
        }
    });
}

ShownWait::~ShownWait() {
    end_.set_value();
}

}  // namespace keel::ocl
