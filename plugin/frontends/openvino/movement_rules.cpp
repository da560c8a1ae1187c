// Layers that move, choose or rank elements, and those that make shapes.
#include "frontends/openvino/layer.hpp"
#include "ops/concat/concat.hpp"
#include "ops/gather/gather.hpp"
#include "ops/gather/indexing.hpp"
#include "ops/pad/pad.hpp"
#include "ops/ranking/top_k.hpp"
#include "ops/rearrange/rearrangement.hpp"
#include "ops/scatter/scatter.hpp"
#include "ops/shape/range.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/slice/slices.hpp"
#include "ops/view/reshapes.hpp"

namespace keel {
namespace {

using enum Takes;

OperationPtr make_squeeze(const Layer& layer) {
    // It leaves the rank open until the sizes are known, which Squeeze always does.
    layer.ignore("allow_axis_skip");
    return make<Squeeze>();
}

OperationPtr make_broadcast(const Layer& layer) {
    // OpenVINO writes the explicit mode of the first Broadcast as "none".
    const std::string mode = layer.choice("mode", {"numpy", "bidirectional", "explicit", "none"});
    if (mode == "numpy") return make<Broadcast>(BroadcastMode::numpy);
    if (mode == "bidirectional") return make<Broadcast>(BroadcastMode::bidirectional);
    if (layer.input_types.size() < 3) refuse("the explicit mode needs a map of axes");
    return make<Broadcast>(BroadcastMode::mapped);
}

OperationPtr make_strided_slice(const Layer& layer) {
    return make<StridedSlice>(SliceMasks{layer.integers("begin_mask"), layer.integers("end_mask"),
                                         layer.integers("new_axis_mask"), layer.integers("shrink_axis_mask"),
                                         layer.integers("ellipsis_mask")});
}

OperationPtr make_pad(const Layer& layer) {
    const auto mode = layer.enumerator<PadMode>("pad_mode", {"constant", "edge", "reflect", "symmetric"});
    if (mode == PadMode::constant && layer.input_types.size() > 3 && layer.input_types[3] != layer.input_types[0])
        refuse("its data is {}, and its value is {}", to_string(layer.input_types[0]), to_string(layer.input_types[3]));
    return make<Pad>(mode);
}

OperationPtr make_blocks(const Layer& layer, bool to_space) {
    const bool depth_first = layer.choice("mode", {"blocks_first", "depth_first"}) == "depth_first";
    return make<Blocks>(to_space, depth_first, layer.integer("block_size", 1));
}

OperationPtr make_reverse(const Layer& layer) {
    const bool by_mask = layer.choice("mode", {"index", "mask"}) == "mask";
    if (!by_mask) layer.require_integer(1);
    return make<Reverse>(by_mask);
}

OperationPtr make_one_hot(const Layer& layer) {
    layer.require_same_type(2, 3);
    const std::string negatives = layer.choice("negative_indices_mode", {"ignore_negative", "normalize"});
    return make<OneHot>(layer.integer("axis"), negatives == "normalize");
}

OperationPtr make_top_k(const Layer& layer) {
    layer.ignore("stable");  // the order always is
    return make<TopK>(TopKAttributes{.axis = layer.integer("axis"),
                                     .smallest_first = layer.choice("mode", {"max", "min"}) == "min",
                                     .by_index = layer.choice("sort", {"value", "index", "none"}) == "index",
                                     .index_type = layer.index_type("index_element_type", ElementType::i32)});
}

/// One of those that this layer allows.
ScatterReduction read_reduction(const Layer& layer, const std::vector<std::string>& allowed) {
    if (layer.input_types[0] != layer.input_types[2])
        refuse("its data is {}, and its updates are {}", to_string(layer.input_types[0]),
               to_string(layer.input_types[2]));
    layer.choice("reduction", allowed);
    return layer.enumerator<ScatterReduction>("reduction", {"none", "sum", "sub", "prod", "min", "max", "mean"});
}

OperationPtr make_scatter(const Layer& layer) {
    read_reduction(layer, {"none"});
    return make<ScatterUpdate>(layer.input_types[0]);
}

OperationPtr make_scatter_nd(const Layer& layer) {
    return make<ScatterNdUpdate>(read_reduction(layer, {"none", "sum", "sub", "prod", "min", "max"}),
                                 layer.input_types[0]);
}

OperationPtr make_scatter_elements(const Layer& layer) {
    return make<ScatterElementsUpdate>(read_reduction(layer, {"none", "sum", "prod", "min", "max", "mean"}),
                                       layer.input_types[0], layer.flag("use_init_val", true));
}

OperationPtr make_gather(const Layer& layer) {
    return make<Gather>(layer.integer("batch_dims", 0), /*zeros_outside=*/layer.opset >= 8);
}

OperationPtr make_gather_nd(const Layer& layer) {
    return make<GatherNd>(layer.integer("batch_dims", 0), /*joins_batch=*/layer.opset < 8);
}

}  // namespace

void add_movement_rules(LayerRules& rules) {
    rules["Identity"] = {{any}, plain<Identity>};
    rules["Reshape"] = {{any, integers},
                        [](const Layer& layer) { return make<Reshape>(layer.flag("special_zero", false)); }};
    rules["Squeeze"] = {{any, optionally, integers}, make_squeeze};
    rules["Unsqueeze"] = {{any, integers}, plain<Unsqueeze>};
    rules["Transpose"] = {{any, integers}, plain<Transpose>};
    rules["Broadcast"] = {{any, integers, optionally, integers}, make_broadcast};
    rules["Tile"] = {{any, integers}, plain<Tile>};
    rules["Concat"] = {{any, optionally, alike, more},
                       [](const Layer& layer) { return make<Concat>(layer.integer("axis")); }};
    rules["Pad"] = {{any, integers, integers, optionally, any}, make_pad};

    rules["Slice"] = {{any, integers, integers, integers, optionally, integers}, plain<Slice>};
    rules["StridedSlice"] = {{any, integers, integers, optionally, integers}, make_strided_slice};
    rules["Split"] = {{any, integers}, [](const Layer& layer) { return make<Split>(layer.integer("num_splits")); }};
    rules["VariadicSplit"] = {{any, integers, integers}, plain<Split>};

    rules["DepthToSpace"] = {{any}, [](const Layer& layer) { return make_blocks(layer, true); }};
    rules["SpaceToDepth"] = {{any}, [](const Layer& layer) { return make_blocks(layer, false); }};
    rules["ShuffleChannels"] = {{any}, [](const Layer& layer) {
                                    return make<ShuffleChannels>(layer.integer("axis", 1), layer.integer("group", 1));
                                }};
    rules["Roll"] = {{any, integers, integers}, plain<Roll>};
    rules["Reverse"] = {{any, any}, make_reverse};

    rules["Gather"] = {{any, integers, integers}, make_gather};
    rules["GatherElements"] = {{any, integers},
                               [](const Layer& layer) { return make<GatherElements>(layer.integer("axis")); }};
    rules["GatherND"] = {{any, integers}, make_gather_nd};
    rules["OneHot"] = {{integers, integers, any, any}, make_one_hot};
    rules["NonZero"] = {
        {any}, [](const Layer& layer) { return make<NonZero>(layer.index_type("output_type", ElementType::i64)); }};
    rules["TopK"] = {{any, integers}, make_top_k};
    rules["ScatterUpdate"] = {{any, integers, any, integers}, make_scatter};
    rules["ScatterNDUpdate"] = {{any, integers, any}, make_scatter_nd};
    rules["ScatterElementsUpdate"] = {{any, integers, any, integers}, make_scatter_elements};

    rules["ShapeOf"] = {
        {any}, [](const Layer& layer) { return make<ShapeOf>(layer.index_type("output_type", ElementType::i64)); }};
    rules["Range"] = {{any, any, any}, [](const Layer& layer) {
                          return make<Range>(layer.element_type("output_type", layer.input_types[0]));
                      }};
}

}  // namespace keel
