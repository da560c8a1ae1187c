// Layers that sort or search, and those that reduce segments of an axis.
#include "base/errors.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/search/sorting.hpp"
#include "ops/segment/segments.hpp"
#include "ops/unique/unique.hpp"

namespace keel {
namespace {

using enum Takes;
constexpr ElementType i64 = ElementType::i64;

OperationPtr read_bucketize(const Layer& layer) {
    return make_search({.after_equals = !layer.flag("with_right_bound", true),
                        .index_type = layer.index_type("output_type", i64),
                        .values_first = true});
}

OperationPtr read_search_sorted(const Layer& layer) {
    return make_search(
        {.after_equals = layer.flag("right_mode", false), .index_type = layer.index_type("output_type", i64)});
}

OperationPtr read_unique(const Layer& layer) {
    return make_unique_operation({.is_sorted = layer.flag("sorted", true),
                                  .index_type = layer.index_type("index_element_type", i64),
                                  .count_type = layer.index_type("count_element_type", i64)});
}

/// The last of `inputs` is the weights.
LayerRule bag_rule(Bags bags, const Signature& inputs, bool may_take_mean) {
    return {inputs, [=](const Layer& layer) {
                const bool takes_mean = may_take_mean && layer.choice("reduction", {"sum", "mean"}) == "mean";
                if (takes_mean && layer.input_types.size() + 1 == inputs.size()) refuse("a mean takes no weights");
                return make_embedding_bag(bags, takes_mean);
            }};
}

OperationPtr read_segment_max(const Layer& layer) {
    return make_segment_max(layer.input_types.size() > 2, layer.choice("fill_mode", {"zero", "lowest"}) == "lowest");
}

OperationPtr read_local_response(const Layer& layer) {
    const std::int64_t size = layer.integer("size");
    // As in OpenVINO's own code, an even size sums one element fewer than it divides by.
    const std::int64_t reach = (std::max<std::int64_t>(size, 1) - 1) / 2;
    return make_local_response_norm({.alpha = layer.real("alpha"),
                                     .beta = layer.real("beta"),
                                     .bias = layer.real("bias"),
                                     .size = size,
                                     .before = reach,
                                     .after = reach});
}

}  // namespace

void add_segment_rules(LayerRules& rules) {
    rules["Bucketize"] = {{numbers, numbers}, read_bucketize};
    rules["SearchSorted"] = {{numbers, alike}, read_search_sorted};
    rules["Unique"] = {{any, optionally, integers}, read_unique};
    rules["SparseFillEmptyRows"] = {{any, integers, integers, alike},
                                    [](const Layer&) { return make_fill_empty_rows(); }};

    const Signature packed = {numbers, integers, optionally, alike};
    const Signature by_offsets = {numbers, integers, integers, optionally, integers, alike};
    rules["EmbeddingBagPacked"] = bag_rule(Bags::packed, packed, true);
    rules["EmbeddingBagPackedSum"] = bag_rule(Bags::packed, packed, false);
    rules["EmbeddingBagOffsets"] = bag_rule(Bags::offsets, by_offsets, true);
    rules["EmbeddingBagOffsetsSum"] = bag_rule(Bags::offsets, by_offsets, false);
    rules["EmbeddingSegmentsSum"] =
        bag_rule(Bags::segments, {numbers, integers, integers, integers, optionally, integers, alike}, false);
    rules["SegmentMax"] = {{numbers, integers, optionally, integers}, read_segment_max};

    rules["AdaptiveMaxPool"] = {{floats, integers}, [](const Layer& layer) {
                                    return make_adaptive_max_pool(layer.index_type("index_element_type", i64));
                                }};
    rules["LRN"] = {{floats, integers}, read_local_response};
}

}  // namespace keel
