// What a trial must give: the result of the portable C++ code in the same arithmetic, within its rounding errors.
#pragma once

#include "backends/ocl/trial_data.hpp"

namespace keel::ocl {

class TrialAnswer {
public:
    /// All three must outlive it.
    TrialAnswer(const KernelDesc& op, const Arithmetic& arithmetic, const TrialData& data);

    /// `output` is a whole buffer that held only canaries before the run.
    WhyNot why_wrong(Bytes output);

private:
    std::vector<double> compute(const KernelDesc& op) const;
    bool is_within_bounds(std::size_t index, double value) const;
    void widen_bounds();

    const KernelDesc& op_;
    const Arithmetic& arithmetic_;
    const TrialData& data_;
    double tolerance_;
    std::vector<double> right_;
    double typical_size_;
    std::vector<std::vector<double>> also_right_;
};

}  // namespace keel::ocl
