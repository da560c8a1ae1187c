// One case on one backend, on which variants are checked and then timed.
#pragma once

#include "check/harness.hpp"
#include "tune/race.hpp"

namespace keel::tune {

class Bench {
public:
    /// With `rotated_bytes`, runs take turns among that many bytes of copies of the weights, to stay out of the caches.
    Bench(Backend& backend, const check::Case& tested, std::size_t rotated_bytes = 0);

    /// The fallback's result. It is computed once for each arithmetic.
    const std::vector<double>& right_answer(const Arithmetic& arithmetic);

    /// Runs a task once. Throws where its result is wrong, unless `verify` is off.
    std::vector<double> run(Task& task, bool verify = true);

    Contestant enter(const std::shared_ptr<Task>& task, bool rotates = true);

    /// Reuses the right answers of another bench of the same case, since the fallback is slow.
    void share_answers(const Bench& other) { answers_ = other.answers_; }

    const std::vector<Buffer*>& weights() const { return weights_; }

private:
    const check::Case& case_;
    std::unique_ptr<Queue> queue_;
    check::LoadedCase loaded_;
    std::vector<Buffer*> weights_;
    std::size_t next_ = 0;
    using Answers = std::vector<std::pair<Arithmetic, std::vector<double>>>;
    std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
};

/// Widens the tolerance by the rounding of K partial sums, which shows in the largest of millions of outputs.
void allow_for_large_sums(check::Case& tested);

}  // namespace keel::tune
