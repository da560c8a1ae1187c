#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "keel/element_type.hpp"
#include "keel/step.hpp"

namespace keel {

/// One op and shape that was timed.
struct TunedOp {
    std::string op;
    std::string form;
    Shape shape;
    std::string default_kernel;
    std::string kernel;
    double speedup = 1;
    int candidates = 0;
    std::vector<Rejection> rejected;  ///< candidates that were wrong, or did not build
};

struct TuneReport {
    std::filesystem::path file;
    std::vector<TunedOp> ops;
    std::size_t skipped = 0;  ///< ops for which no time was left
};

}  // namespace keel
