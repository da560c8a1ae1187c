// Runs a case on a backend, and judges what comes back.
#pragma once

#include "backends/backend.hpp"
#include "ops/case.hpp"

namespace keel::check {

/// A case's buffers on one backend.
class LoadedCase {
public:
    LoadedCase(const Case& loaded, Backend& backend, Queue& queue);

    /// Runs once into an output full of canaries, and gives its elements. Throws where a canary outside it died.
    std::vector<double> run(Task& task);

    Buffer* add_buffer(std::size_t bytes);

    Bindings bindings;

private:
    Buffer* add_weights();

    const Case& case_;
    Backend& backend_;
    Queue& queue_;
    std::vector<std::unique_ptr<Buffer>> buffers_;
};

std::vector<double> run_once(const Case& tested, Backend& backend, Task& task);

/// The case's known answer, or else what the fallback gives in the same arithmetic.
std::vector<double> right_answer(const Case& tested, const Arithmetic& arithmetic);

/// Names the first element that is outside the case's tolerance.
WhyNot compare(const Case& tested, const std::vector<double>& got, const std::vector<double>& right,
               const Arithmetic& used = {});

}  // namespace keel::check
