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

}  // namespace

bool ChainRecording::amend(int step, const KernelPlan& plan, const KernelPlan& before) {
    const auto fits = [](std::size_t bytes, std::size_t reserved) { return bytes <= with_headroom(reserved); };
    const auto links = std::ranges::equal_range(chain_->links, step, {}, &Chain::Link::step);
    if (links.size() != plan.launches.size() || !std::ranges::equal(plan.scratch_bytes, before.scratch_bytes, fits))
        return false;
    for (std::size_t i = 0; i < links.size(); ++i) {
        const Launch& launch = plan.launches[i];
        if (launch.group_count() == 0 || !can_chain(launch, facts_) ||
            !std::ranges::equal(launch.arguments, before.launches[i].arguments, take_same_buffer))
            return false;
        const Chain::Link& link = links[static_cast<std::ptrdiff_t>(i)];
        std::int64_t* const recorded = &chain_->table[link.first_word];
        words_.clear();
        add_link(words_, launch, link.part, step, facts_, [&] { return recorded[words_.size()]; });
        std::ranges::copy(words_, recorded);
    }
    return true;
}

}  // namespace keel::ocl
