#include "tune/bench.hpp"

#include <cmath>

#include "base/errors.hpp"

namespace keel::tune {
namespace {

constexpr std::size_t most_copies = 1024;

}  // namespace

Bench::Bench(Backend& backend, const check::Case& tested, std::size_t rotated_bytes)
    : case_(tested),
      queue_(backend.create_queue(false)),
      loaded_(tested, backend, *queue_),
      weights_{loaded_.bindings.weights} {
    const std::size_t bytes = tested.op.has_weights() ? tested.op.weights.bytes() : rotated_bytes;
    while (weights_.size() < most_copies && weights_.size() * bytes < rotated_bytes) {
        weights_.push_back(loaded_.add_buffer(bytes));
        queue_->copy(*weights_.front(), *weights_.back(), bytes);
    }
    queue_->finish();
}

const std::vector<double>& Bench::right_answer(const Arithmetic& arithmetic) {
    auto answer = std::ranges::find(*answers_, arithmetic, &Answers::value_type::first);
    if (answer == answers_->end())
        answer = answers_->emplace(answer, arithmetic, check::right_answer(case_, arithmetic));
    return answer->second;
}

std::vector<double> Bench::run(Task& task, bool verify) {
    std::vector<double> got = loaded_.run(task);
    if (!verify) return got;
    const Arithmetic& arithmetic = task.choice.arithmetic;
    if (const WhyNot wrong = check::compare(case_, got, right_answer(arithmetic), arithmetic))
        fail("{} is wrong on {}: {}", task.choice.kernel, case_.name, *wrong);
    return got;
}

Contestant Bench::enter(const std::shared_ptr<Task>& task, bool rotates) {
    return {task->choice.kernel, [this, task, rotates](int repeats) {
                for (int i = 0; i < repeats; ++i) {
                    loaded_.bindings.weights = weights_[rotates ? next_++ % weights_.size() : 0];
                    task->run(*queue_, loaded_.bindings);
                }
                queue_->finish();
            }};
}

void allow_for_large_sums(check::Case& tested) {
    const KernelDesc& op = tested.op;
    if (!op.is_matmul() && op.kind() != OpKind::convolution && op.kind() != OpKind::integer_convolution) return;
    const auto depth = static_cast<double>(op.has_weights() ? op.weights.depth : op.inputs[0].inner_size());
    tested.relative_tolerance +=
        check::unit_roundoff(op.promise.narrowest ? op.promise.contract.acc : Precision::f32) * std::sqrt(depth);
}

}  // namespace keel::tune
