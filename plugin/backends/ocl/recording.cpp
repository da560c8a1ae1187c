#include "backends/ocl/recording.hpp"

#include <algorithm>

#include "kernel_selector/chain.hpp"

namespace keel::ocl {
namespace {

bool take_same_buffer(const Argument& first, const Argument& second) {
    const auto* one = std::get_if<BufferArgument>(&first);
    const auto* other = std::get_if<BufferArgument>(&second);
    return one == nullptr || (other != nullptr && one->role == other->role && one->index == other->index);
}

bool can_take_place(const Launch& launch, const Launch& before) {
    return launch.group_count() != 0 && before.group_count() != 0 &&
           std::ranges::equal(launch.arguments, before.arguments, take_same_buffer);
}

int last_step(const Launched& work) {
    const auto* call = std::get_if<Call>(&work);
    return call != nullptr ? call->step : std::get<1>(work)->links.back().step;
}

}  // namespace

bool LaunchRecording::amend(int step, const KernelPlan& plan, const KernelPlan& before) {
    const auto fits = [](std::size_t bytes, std::size_t reserved) { return bytes <= with_headroom(reserved); };
    if (!std::ranges::equal(plan.scratch_bytes, before.scratch_bytes, fits) ||
        !std::ranges::equal(plan.launches, before.launches, can_take_place))
        return false;
    auto work = std::ranges::lower_bound(launched_, step, {}, last_step);
    for (auto launch = plan.launches.begin(); launch != plan.launches.end(); ++work) {
        if (auto* call = std::get_if<Call>(&*work)) {
            call->launch = &*launch++;
            continue;
        }
        Chain& chain = *std::get<1>(*work);
        for (const Chain::Link& link : std::ranges::equal_range(chain.links, step, {}, &Chain::Link::step)) {
            if (!can_chain(*launch, facts_)) return false;
            std::int64_t* const recorded = &chain.table[link.first_word];
            words_.clear();
            add_link(words_, *launch++, link.part, step, facts_, [&] { return recorded[words_.size()]; });
            std::ranges::copy(words_, recorded);
        }
    }
    return true;
}

}  // namespace keel::ocl
