// What the sweep measures.
#pragma once

#include "check/cases.hpp"
#include "keel/core.hpp"

namespace keel::sweep {

struct Workload {
    OpKind op;
    std::string type;
    Shape shape;
    std::function<check::Case()> make;

    /// The products that the result needs, or 0 where it is no sum of products.
    double products = 0;
    std::string model;  ///< whose shape it is

    /// One row reads each weight once, so memory bounds it.
    bool streams_weights() const { return op == OpKind::fully_connected && shape[0] == 1; }
};

/// `type` and `model` are any parts of their names.
std::vector<Workload> workloads(const CheckFilter& filter, const std::string& type, const std::string& model);

/// One int4 matmul of M,N,K under each precision setting, which stands in `type`. The first is in f32 throughout.
std::vector<Workload> precision_settings(const Shape& shape);

}  // namespace keel::sweep
