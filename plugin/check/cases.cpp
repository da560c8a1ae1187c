#include "check/cases.hpp"

#include <map>

namespace keel::check {
namespace {

struct Family {
    void (*random)(std::vector<Case>&, const Shape&);
    void (*hard)(std::vector<Case>&);
    std::vector<Shape> shapes;  ///< on and off the tiles, and past one work-group or panel on each axis
};

}  // namespace

Promise promise_for(std::optional<ElementType> weights, const PrecisionSettings& settings, const Contract& stated) {
    return resolve(stated, settings, weights);
}

std::vector<Case> cases_for(OpKind kind, const Shape& shape) {
    static const std::vector<Shape> products = {{1, 83, 301}, {7, 16, 32}, {8, 1, 5}, {67, 83, 301}, {197, 19, 40}};
    static const std::vector<Shape> rows = {{5, 1}, {70, 7}, {3, 64}, {3, 1031}, {2, 9001}};
    static const std::map<OpKind, Family> families = {
        {OpKind::fully_connected, {add_fully_connected_cases, add_hard_fully_connected_cases, products}},
        {OpKind::gemm, {add_gemm_cases, add_hard_gemm_cases, products}},
        {OpKind::softmax, {add_softmax_cases, add_hard_softmax_cases, rows}},
        {OpKind::norm, {add_norm_cases, add_hard_norm_cases, rows}},
        {OpKind::reduce, {add_reduce_cases, nullptr, rows}},
        {OpKind::gather, {add_gather_cases, nullptr, rows}},
        {OpKind::embedding, {add_embedding_cases, nullptr, rows}},
        {OpKind::copy, {add_copy_cases, nullptr, rows}},
        {OpKind::elementwise, {add_elementwise_cases, nullptr, rows}},
    };
    static const std::map<OpKind, std::vector<Case> (*)(const Shape&)> with_own_shapes = {
        {OpKind::attention, attention_cases},
        {OpKind::rope, rope_cases},
        {OpKind::convolution, convolution_cases},
        {OpKind::pooling, pooling_cases},
        {OpKind::resample, resample_cases},
        {OpKind::argmax, argmax_cases},
        {OpKind::top_k, top_k_cases},
        {OpKind::scan, scan_cases},
        {OpKind::scatter, scatter_cases},
        {OpKind::block_float, block_float_cases},
    };
    if (with_own_shapes.contains(kind)) return with_own_shapes.at(kind)(shape);

    const Family& family = families.at(kind);
    std::vector<Case> cases;
    for (const Shape& each : shape.empty() ? family.shapes : std::vector<Shape>{shape}) {
        const std::size_t first = cases.size();
        family.random(cases, each);
        for (std::size_t i = first; i < cases.size(); ++i) cases[i].name += " at " + shape_text(each);
    }
    if (shape.empty() && family.hard != nullptr) family.hard(cases);
    return cases;
}

}  // namespace keel::check
