#include "tests/perf/workloads.hpp"

#include "base/errors.hpp"
#include "check/check.hpp"

namespace keel::sweep {
namespace {

using check::Layout;
using check::WeightFormat;
using enum ElementType;

void add_fully_connected(std::vector<Workload>& all, const Shape& shape) {
    const auto add = [&](const WeightFormat& format, int activation_group, const std::string& suffix) {
        const Promise promise = check::promise_for(format.codes, {.activation_group = activation_group});
        all.push_back({OpKind::fully_connected, format.name() + suffix, shape,
                       [=] { return check::random_fully_connected(format, shape, promise, Layout::dense); }});
    };
    for (const WeightFormat& format :
         {WeightFormat{u4, 128, true}, {i4, 128}, {i4, 32}, {u8, 0, true}, {nf4, 64}, {f16}, {f32}}) {
        add(format, default_activation_group, "");
    }
    add({u4, 128, true}, 0, "_float");
}

void add_gemm(std::vector<Workload>& all, const Shape& shape) {
    // Small products come in batches, as the heads of attention do.
    const Shape batch = element_count(shape) < (1 << 24) ? Shape{12} : Shape{};
    all.push_back(
        {OpKind::gemm, "f32", shape, [=] { return check::random_gemm(batch, shape, Layout::dense, Layout::dense); }});
}

void add_softmax(std::vector<Workload>& all, const Shape& shape) {
    all.push_back({OpKind::softmax, "f32", shape, [=] { return check::random_softmax(shape, Layout::dense); }});
}

}  // namespace

std::vector<Workload> workloads(const CheckFilter& filter, const std::string& type) {
    std::vector<Workload> all;
    const auto over = [&](void (*add)(std::vector<Workload>&, const Shape&), const std::vector<Shape>& shapes) {
        for (const Shape& shape : filter.shape.empty() ? shapes : std::vector<Shape>{filter.shape}) add(all, shape);
    };
    for (const OpKind op : check::ops_to_check(filter)) {
        if (op == OpKind::fully_connected)
            over(add_fully_connected, {{1, 4096, 4096},
                                       {4, 4096, 4096},
                                       {128, 4096, 4096},
                                       {384, 4096, 4096},
                                       {128, 1536, 384},
                                       {128, 384, 1536}});
        if (op == OpKind::gemm) over(add_gemm, {{384, 4096, 4096}, {1024, 1024, 1024}, {128, 128, 32}, {512, 64, 512}});
        if (op == OpKind::softmax) over(add_softmax, {{1536, 128}, {6144, 512}, {256, 4096}, {32, 32000}});
    }
    std::erase_if(all, [&](const Workload& workload) { return workload.type.find(type) == std::string::npos; });
    if (all.empty())
        refuse(
            "nothing to sweep: it covers fully_connected, gemm and softmax, and types such as u4_asym_g128, i4_g32 and "
            "f32");
    return all;
}

}  // namespace keel::sweep
