"""Small models that between them hold every op, and every form that a pass looks for. Each adds its layers to an Ir,
and gives its results."""

import numpy as np
from ir import Output, mark, random, state

UNARY = """Abs Negative Sign Relu Floor Ceiling Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Tanh
Erf Sigmoid SoftPlus Mish HSwish HSigmoid Round Gelu Swish SoftSign IsNaN IsInf IsFinite Identity NonZero"""
BINARY = """Add Subtract Multiply Divide Mod FloorMod Power Minimum Maximum SquaredDifference PRelu Equal NotEqual Less
LessEqual Greater GreaterEqual"""
BITWISE = "BitwiseAnd BitwiseOr BitwiseXor BitwiseLeftShift BitwiseRightShift Divide Power"
REDUCTIONS = "ReduceSum ReduceMean ReduceProd ReduceMin ReduceMax ReduceL1 ReduceL2"
WINDOW = {"strides": "1,2", "dilations": "1,1", "pads_begin": "1,0", "pads_end": "0,1", "auto_pad": "explicit"}
IMAGE, ROWS, IDS = "?,4,4,6", "?,3,4", "i64 2,2"
BOXES, SCORES, REGIONS = "1,3,4", "1,2,3", np.float32([[0, 0, 0.5, 1, 1]])
PROPOSALS = {"pre_nms_count": 3, "post_nms_count": 2, "nms_threshold": 0.5, "min_size": 0}
BINS = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.5}
SENSITIVE = {"output_dim": 1, "group_size": 2, "spatial_bins_x": 2, "spatial_bins_y": 2, "spatial_scale": 0.5}

# An op, its inputs and its attributes. Text among the inputs is a Parameter, as "SHAPE" or "TYPE SHAPE".
SINGLE_OPS = [
    *((kind, [ROWS], {}) for kind in UNARY.split()),
    *((kind, [ROWS, "4"], {"auto_broadcast": "numpy"}) for kind in BINARY.split()),
    *((kind, [IDS, [1, 2]], {}) for kind in BITWISE.split()),
    *((kind, [ROWS, [0, -1]], {"keep_dims": "true"}) for kind in REDUCTIONS.split()),
    *((f"Logical{kind}", ["boolean 3", "boolean 2,1"], {}) for kind in ("And", "Or", "Xor")),
    *((f"ReduceLogical{kind}", ["boolean 2,3", 1], {}) for kind in ("And", "Or")),
    ("ConvertLike", [ROWS, IDS], {}),
    ("LogicalNot", ["boolean 3"], {}),
    ("BitwiseNot", ["u8 3"], {}),
    ("Elu", [ROWS], {"alpha": 0.5}),
    ("Clamp", [IDS], {"min": -1.5, "max": 4}),
    ("Convert", [ROWS], {"destination_type": "i32"}),
    ("Select", ["boolean 4", ROWS, 1.0], {}),
    ("Selu", [ROWS, 1.5, 1.0], {}),
    ("HardSigmoid", [ROWS, 0.2, 0.5], {}),
    ("FakeConvert", [ROWS, 2.0, 0.5], {"destination_type": "f8e5m2"}),
    ("FakeQuantize", [ROWS, -1.0, 1.0, -2.0, 2.0], {"levels": 256}),
    ("MatMul", [ROWS, "?,5,4"], {"transpose_a": "false", "transpose_b": "true"}),
    ("GroupedMatMul", ["2,3,4", "2,5,4"], {"opset": 17}),
    ("GroupedMatMul", ["5,4", np.float32(random(2, 3, 4)), [2, 4]], {"opset": 17}),
    ("MatMul", ["i64 3,2", "i64 2"], {}),
    ("MatMul", [ROWS, np.float32(random(4, 16))], {}),
    ("Einsum", [ROWS, "4,2", "2,2"], {"equation": "...ij,jk,kk->...ki"}),
    ("ScaledDotProductAttention", ["1,2,3,4", "1,2,5,4", "1,2,5,8", "3,5", 0.5, "1,2,1,1"], {"causal": "false"}),
    ("ScaledDotProductAttention", [ROWS, ROWS, ROWS], {"causal": "true"}),
    ("Convolution", [IMAGE, random(2, 4, 3, 3)], WINDOW),
    ("Convolution", ["1,2,5", "3,2,2"], {"strides": 1, "auto_pad": "same_upper"}),
    ("GroupConvolution", [IMAGE, random(2, 1, 2, 2, 2)], WINDOW),
    ("ConvolutionBackpropData", [IMAGE, random(4, 2, 2, 2), [5, 9]], {**WINDOW, "auto_pad": "same_lower"}),
    ("GroupConvolutionBackpropData", [IMAGE, "2,2,1,2,2"], {**WINDOW, "output_padding": "0,1"}),
    ("MaxPool", [IMAGE], {**WINDOW, "kernel": "2,2", "rounding_type": "ceil", "axis": 1, "outputs": 2}),
    ("AvgPool", [IMAGE], {**WINDOW, "kernel": "2,3", "exclude-pad": "false"}),
    ("AdaptiveAvgPool", [IMAGE, [3, 2]], {}),
    ("Interpolate", [IMAGE, [3, 9], [2, 3]], {"opset": 11, "mode": "bicubic_pillow", "pads_begin": "0,0,1,0"}),
    (
        "Interpolate",
        [IMAGE, [2, 2], np.float32([0.5, 1.5]), [2, 3]],
        {"mode": "linear", "shape_calculation_mode": "scales", "antialias": "true", "cube_coeff": -0.75},
    ),
    (
        "Interpolate",
        [IDS, [3, 1]],
        {"opset": 11, "coordinate_transformation_mode": "asymmetric", "nearest_mode": "ceil"},
    ),
    ("TopK", [ROWS, 2], {"axis": 1, "mode": "max", "sort": "index", "index_element_type": "i32", "outputs": 2}),
    ("CumSum", [ROWS, 1], {"exclusive": "true", "reverse": "true"}),
    ("Softmax", [ROWS], {"axis": 1}),
    ("LogSoftmax", [ROWS], {"axis": -1}),
    ("MVN", [IMAGE, [1, 3]], {"eps": 1e-5, "eps_mode": "outside_sqrt", "normalize_variance": "true"}),
    ("MVN", [IMAGE], {"eps": 1e-5, "across_channels": "false", "normalize_variance": "false"}),
    ("NormalizeL2", [ROWS, [1]], {"eps": 1e-5, "eps_mode": "max"}),
    ("GRN", [IMAGE], {"bias": 1e-5}),
    ("GroupNormalization", [IMAGE, "4", random(4)], {"num_groups": 2, "epsilon": 1e-5}),
    ("BatchNormInference", [IMAGE, "4", "4", "4", "4"], {"epsilon": 1e-5}),
    ("Reshape", [ROWS, [0, -1, 2]], {"special_zero": "true"}),
    ("Reshape", ["...", "i64 1"], {}),
    ("Squeeze", ["2,1,3", [1]], {}),
    ("Unsqueeze", [ROWS, [0, -1]], {}),
    ("Transpose", [ROWS, [2, 0, 1]], {}),
    ("Broadcast", ["3,1", [2, 1, 4]], {"mode": "bidirectional"}),
    ("Broadcast", ["3", [2, 3, 4], [1]], {"mode": "explicit"}),
    ("Slice", [ROWS, [3, 0], [-5, 2], [-2, 1], [2, 1]], {}),
    (
        "StridedSlice",
        [IMAGE, [0, 1, 0, 1], [0, 2, 0, 5], [1, 1, 1, 2]],
        {"ellipsis_mask": "1", "shrink_axis_mask": "0,1", "new_axis_mask": "0,0,1", "begin_mask": "0", "end_mask": "0"},
    ),
    ("Split", [ROWS, 2], {"num_splits": 2, "outputs": 2}),
    ("VariadicSplit", ["3,?", -1, [1, -1]], {"outputs": 2}),
    ("Gather", [ROWS, IDS, 1], {"batch_dims": 1}),
    ("Gather", [ROWS, [0, 7], 2], {}),
    ("Gather", [np.float16(random(5, 8)), IDS, 0], {}),
    ("GatherElements", ["2,3", IDS], {"axis": 1}),
    ("GatherND", [ROWS, IDS], {"batch_dims": 1}),
    ("ScatterUpdate", ["3,4", "i32 2", "3,2", 1], {}),
    ("ScatterElementsUpdate", ["3,4", IDS, "2,2", 0], {"reduction": "mean", "use_init_val": "false"}),
    ("ScatterNDUpdate", [ROWS, IDS, "2,4"], {"reduction": "sum"}),
    ("Concat", [ROWS, "?,1,4"], {"axis": 1}),
    ("Tile", [ROWS, [2, 1, 1, 2]], {}),
    ("Pad", [ROWS, [0, 1, -1], [1, 0, 2], 3.0], {"pad_mode": "constant"}),
    ("Pad", [ROWS, [0, 2, 0], [0, 1, 3]], {"pad_mode": "reflect"}),
    ("Roll", [ROWS, [1, -1], [1, 2]], {}),
    ("Reverse", [ROWS, [1]], {"mode": "index"}),
    ("DepthToSpace", [IMAGE], {"block_size": 2, "mode": "depth_first"}),
    ("SpaceToDepth", [IMAGE], {"block_size": 2, "mode": "blocks_first"}),
    ("ShuffleChannels", [IMAGE], {"axis": 1, "group": 2}),
    ("OneHot", [IDS, 3, 1.0, 0.0], {"axis": -1, "negative_indices_mode": "normalize"}),
    ("Xor", ["boolean 3", "boolean 2,1"], {}),
    ("ErfInv", [ROWS], {"opset": 17}),
    ("ConvertPromoteTypes", ["u8 3", "i8 "], {"pytorch_scalar_promotion": "true", "outputs": 2}),
    ("Inverse", ["?,3,3"], {"adjoint": "true"}),
    ("Eye", [3, 4, "i64 ", [2]], {"output_type": "f16"}),
    ("Bucketize", [ROWS, [0, 1, 5]], {"with_right_bound": "false"}),
    ("SearchSorted", [ROWS, "?,3,2"], {"right_mode": "true"}),
    ("Unique", [ROWS, 1], {"sorted": "false", "outputs": 4}),
    ("SparseFillEmptyRows", ["2", [3, 4], IDS, 0.5], {"outputs": 3}),
    ("EmbeddingBagPacked", [ROWS, IDS], {"reduction": "mean"}),
    ("EmbeddingBagPackedSum", [ROWS, IDS, "2,2"], {}),
    ("EmbeddingBagOffsets", [ROWS, "i64 3", [0, 2, 2], 1], {"reduction": "mean"}),
    ("EmbeddingBagOffsetsSum", [ROWS, "i64 3", [0, 2], -1, "3"], {}),
    ("EmbeddingSegmentsSum", [ROWS, "i64 3", [0, 2, 2], 4, 0, "3"], {}),
    ("SegmentMax", [ROWS, "i64 ?"], {"fill_mode": "lowest"}),
    ("AdaptiveMaxPool", [IMAGE, [3, 2]], {"outputs": 2}),
    ("LRN", [IMAGE, [1]], {"alpha": 0.5, "beta": 0.75, "bias": 1, "size": 3}),
    ("SpaceToBatch", [ROWS, [1, 2, 2], [0, 1, 0], [0, 0, 2]], {}),
    ("BatchToSpace", ["4,3,2", [1, 2, 2], [0, 1, 0], [0, 0, 2]], {}),
    ("ExtractImagePatches", [IMAGE], {"sizes": "2,2", "strides": "1,2", "rates": "2,1", "auto_pad": "same_lower"}),
    ("Col2Im", ["?,8,4", [3, 4], [2, 2]], {"strides": "1,2"}),
    ("SliceScatter", [ROWS, "?,3,2", [3], [0], [-2], [2]], {}),
    ("ShapeOf", [ROWS], {"output_type": "i32"}),
    ("NonMaxSuppression", [BOXES, SCORES, 2, 0.5, -1.0, 0.5], {"box_encoding": "center", "outputs": 3}),
    ("NMSRotated", ["1,3,5", SCORES, 2, 0.5, -1.0], {"opset": 13, "clockwise": "false", "outputs": 3}),
    ("MulticlassNms", ["2,3,4", "2,3", [1, 2]], {"opset": 9, "nms_top_k": 2, "nms_eta": 0.5, "outputs": 3}),
    ("MatrixNms", [BOXES, SCORES], {"keep_top_k": 2, "sort_result_type": "classid", "outputs": 3}),
    (
        "DetectionOutput",
        ["1,12", "1,6", "1,2,15", "1,6", "1,12"],
        {"keep_top_k": 9, "top_k": 2, "nms_threshold": 0.5, "decrease_label_id": "true"},
    ),
    (
        "Proposal",
        ["1,2,3,3", "1,4,3,3", "3"],
        {"pre_nms_topn": 6, "post_nms_topn": 4, "nms_thresh": 0.5, "ratio": 1, "scale": 2}
        | {"base_size": 4, "feat_stride": 2, "min_size": 1},
    ),
    ("GenerateProposals", ["1,3", "2,2,1,4", "1,4,2,2", "1,1,2,2"], {**PROPOSALS, "opset": 9, "outputs": 3}),
    ("ExperimentalDetectronGenerateProposalsSingleImage", ["3", "4,4", "4,2,2", "1,2,2"], {**PROPOSALS, "outputs": 2}),
    (
        "ExperimentalDetectronDetectionOutput",
        ["3,4", "3,8", "3,2", "1,3"],
        {"num_classes": 2, "post_nms_count": 2, "max_detections_per_image": 4, "deltas_weights": "9,9,5,5"}
        | {"score_threshold": -1, "nms_threshold": 0.5, "max_delta_log_wh": 4, "outputs": 3},
    ),
    ("ExperimentalDetectronPriorGridGenerator", ["2,4", IMAGE, IMAGE], {"h": 2, "w": 3}),
    ("ExperimentalDetectronTopKROIs", ["3,4", "3"], {"max_rois": 2}),
    (
        "ExperimentalDetectronROIFeatureExtractor",
        ["3,4", "1,2,4,4", "1,2,2,2"],
        {"output_size": 2, "sampling_ratio": 0, "pyramid_scales": "4,8", "outputs": 2},
    ),
    ("PriorBox", [[2, 3], [20, 30]], {"min_size": 4, "max_size": 9, "aspect_ratio": 2, "offset": 0.5}),
    ("PriorBox", [[2, 3], [20, 30]], {"fixed_size": 8, "density": 2, "step": 4, "offset": 0.5}),
    ("PriorBoxClustered", [[2, 3], [20, 30]], {"width": "4,5", "height": "5,4", "offset": 0.5}),
    ("RegionYolo", ["1,14,2,2"], {"coords": 4, "classes": 2, "num": 2}),
    ("ReorgYolo", [IMAGE], {"stride": 2}),
    ("ROIAlign", ["1,4,4,6", "2,4", [0, 0]], {**BINS, "sampling_ratio": 0, "mode": "max"}),
    ("ROIAlignRotated", ["1,4,4,6", "2,5", [0, 0]], {**BINS, "sampling_ratio": 2, "opset": 15}),
    ("ROIPooling", ["1,4,4,6", REGIONS], BINS),
    ("PSROIPooling", ["1,4,4,6", REGIONS], {**SENSITIVE, "mode": "bilinear"}),
    ("DeformablePSROIPooling", ["1,4,4,6", REGIONS, "1,2,1,1"], SENSITIVE),
    ("DeformableConvolution", ["1,4,4,6", "1,8,4,3", random(2, 2, 2, 2), "1,4,4,3"], {**WINDOW, "group": 2}),
    *((f"{layout}to{order}", ["u8 1,3,4,1"], {}) for layout in ("NV12", "I420") for order in ("RGB", "BGR")),
    *((f"{order}toNV12", ["1,2,4,3"], {"opset": 17}) for order in ("RGB", "BGR")),
    ("Range", ["i64 ", 9, 2], {"output_type": "f32"}),
    ("RNNCell", ["?,4", "?,2", "2,4", "2,2", "2"], {"hidden_size": 2, "activations": "relu", "clip": 1}),
    ("GRUCell", ["?,4", "?,2", random(6, 4), random(6, 2), "8"], {"hidden_size": 2, "linear_before_reset": "true"}),
    (
        "LSTMCell",
        ["?,4", "?,2", "?,2", "8,4", "8,2", "8", "6"],
        {"hidden_size": 2, "weights_format": "iofc", "outputs": 2},
    ),
    ("RNNSequence", [ROWS, "?,1,2", "i64 ?", "1,2,4", "1,2,2", "1,2"], {"hidden_size": 2, "outputs": 2}),
    (
        "GRUSequence",
        [ROWS, "?,1,2", [3, 1], "1,6,4", "1,6,2"],
        {"hidden_size": 2, "direction": "reverse", "outputs": 2},
    ),
    (
        "LSTMSequence",
        [ROWS, "?,2,2", "?,2,2", [3, 0], random(2, 8, 4), random(2, 8, 2), random(2, 8)],
        {"hidden_size": 2, "direction": "bidirectional", "outputs": 3},
    ),
    *((kind, ["?,3,4,2", [1, -1], [101, -1]], {}) for kind in ("DFT", "IDFT", "RDFT", "IRDFT")),
    ("STFT", ["?,20", "3", 4, 2], {"transpose_frames": "true"}),
    ("ISTFT", ["?,3,5,2", "4", 4, 2, 15], {"center": "true", "normalized": "true"}),
    (
        "RandomUniform",
        [[2, 3], 0.0, 1.0],
        {"output_type": "f32", "global_seed": 1, "op_seed": 2, "alignment": "pytorch"},
    ),
    ("RandomUniform", [[2, 3], -2, 9], {"output_type": "i64"}),
    ("Multinomial", ["?,5", 3], {"convert_type": "i32", "with_replacement": "true", "log_probs": "true"}),
    ("ReverseSequence", [ROWS, [3, 1]], {"batch_axis": 0, "seq_axis": 1}),
    ("GatherTree", ["i64 3,2,2", "i64 3,2,2", [3, 2], 9], {}),
    ("CTCGreedyDecoder", [ROWS, "?,3"], {"ctc_merge_repeated": "true"}),
    ("CTCGreedyDecoderSeqLen", [ROWS, [3, 2], 0], {"merge_repeated": "false", "outputs": 2}),
    ("CTCLoss", [ROWS, [3, 2], "i64 ?,3", [2, 1]], {"unique": "true", "ctc_merge_repeated": "true"}),
]


def single_op(ir, kind, inputs, attributes):
    def source(position, given):
        if not isinstance(given, str):
            return given
        element_type, _, shape = given.rpartition(" ")
        return ir.parameter(f"x{position}", shape, element_type or "f32")

    layer = ir.op(kind, *(source(*each) for each in enumerate(inputs)), **attributes)
    return [Output(layer, position) for position in range(attributes.get("outputs", 1))]


def int4_weights(ir, columns, depth):
    codes = ir.const(np.arange(columns * depth // 2, dtype=np.uint8))
    codes.find("data").attrib.update(element_type="u4", shape=f"{columns},2,{depth // 2}")
    centred = ir.op("Subtract", ir.op("Convert", codes, destination_type="f16"), np.float16(8))
    scaled = ir.op("Multiply", centred, np.float16(random(columns, 2, 1)))
    return ir.op("Convert", ir.op("Reshape", scaled, [columns, depth]), destination_type="f32")


def rms_norm(ir, x):
    mean = ir.op("ReduceMean", ir.op("Power", x, 2.0), [-1], keep_dims="true")
    return ir.op("Multiply", x, ir.op("Divide", 1.0, ir.op("Sqrt", ir.op("Add", mean, 1e-5))))


def rope(ir, x, angles):
    halves = ir.op("Split", x, -1, num_splits=2, outputs=2)
    turned = ir.op("Concat", ir.op("Negative", Output(halves, 1)), halves, axis=-1)
    return ir.op("Add", ir.op("Multiply", x, ir.op("Cos", angles)), ir.op("Multiply", turned, ir.op("Sin", angles)))


def gated_layer(ir):
    x = ir.op("Gather", int4_weights(ir, 4, 32), ir.parameter("ids", "?,?", "i64"), 0)
    normed = ir.op("Multiply", rms_norm(ir, x), random(32))
    gate, up = (ir.op("MatMul", normed, int4_weights(ir, 16, 32), transpose_b="true") for _ in range(2))
    return [ir.op("Multiply", ir.op("Swish", gate), up)]


def sibling_layers(ir):
    x = ir.parameter("x", "?,4")
    centred = ir.op("Subtract", x, ir.op("ReduceMean", x, [-1], keep_dims="true"))
    normed = ir.op("Reshape", rms_norm(ir, centred), [-1, 4])
    layers = [ir.op("Add", ir.int8_matmul(normed, np.ones((16, 4)), 0.5, name=name), random(16)) for name in "qk"]
    return [state(layers[0], store="f16"), mark(ir.op("Reshape", layers[1], [1, -1, 16]))]


def cached_attention(ir, first_length=0):
    ir.own_properties(KV_CACHE_PRECISION="u8", INFERENCE_PRECISION_HINT="f16")
    beams, angles = ir.parameter("beam_idx", "?", "i32"), ir.parameter("angles", "4")

    def cached(name, new):
        variable = {"variable_id": name, "variable_type": "f32", "variable_shape": "?,1,?,4"}
        past = ir.op("ReadValue", ir.op("Broadcast", 0.0, [2, 1, first_length, 4]), **variable)
        present = ir.op("Concat", ir.op("Gather", past, beams, 0), new, axis=2)
        ir.op("Assign", present, variable_id=name)
        repeated = ir.op("Broadcast", ir.op("Unsqueeze", present, 2), [1, 1, 2, 1, 1], mode="bidirectional")
        return ir.op("Reshape", repeated, [0, 2, -1, 4], special_zero="true")

    x = ir.parameter("x", "?,1,?,4")
    queries = rope(ir, ir.parameter("q", "?,2,?,4"), angles)
    attended = ir.op("ScaledDotProductAttention", queries, cached("k", rope(ir, x, angles)), cached("v", x), causal=1)
    return [ir.op("Transpose", attended, [0, 2, 1, 3])]


def decomposed_attention(ir):
    x = ir.parameter("x", "1,2,3,4")
    scores = ir.op("Multiply", ir.op("MatMul", x, ir.op("Transpose", x, [0, 1, 3, 2])), 0.5)
    mask = ir.op("Broadcast", ir.op("Greater", ir.parameter("attention_mask", "1,3"), 0.0), [1, 1, 3, 3])
    masked = ir.op("Select", mask, ir.op("Multiply", ir.op("Tanh", scores), 30.0), -1e38)
    return [ir.op("MatMul", ir.op("Softmax", ir.op("Add", masked, random(3, 3)), axis=-1), x)]


def shape_arithmetic(ir):
    x = ir.parameter("x", "?,1..8,4")
    length = ir.op("Gather", ir.op("ShapeOf", x), 1, 0)
    rows = ir.op("Reshape", x, ir.op("Concat", [-1], ir.op("Unsqueeze", length, 0), [2], axis=0))
    return [rows, ir.op("Range", 0, length, 1)]


def folded_constants(ir):
    counted = ir.op("Reshape", ir.op("Range", 0.0, 12.0, 1.0), [3, 4])
    square = ir.op("MatMul", counted, ir.op("Broadcast", 0.5, [4, 4]))
    return [ir.op("MatMul", ir.parameter("x", "?,3"), ir.op("Tile", square, [1, 2]))]


def running_sum(ir):
    total = ir.op(
        "Add", ir.op("ReadValue", variable_id="sum", variable_type="f32", variable_shape="3"), ir.parameter("x", "3")
    )
    ir.op("Assign", total, variable_id="sum")
    return [total]


def quantised_convolution(ir):
    filters = ir.op(
        "Multiply", ir.op("Convert", np.ones((2, 4, 1, 1), np.int8), destination_type="f32"), random(2, 1, 1, 1)
    )
    return [
        ir.op("Relu", ir.op("Add", ir.op("Convolution", ir.parameter("x", IMAGE), filters, **WINDOW), random(2, 1, 1)))
    ]


FORMS = [
    gated_layer,
    sibling_layers,
    cached_attention,
    decomposed_attention,
    shape_arithmetic,
    folded_constants,
    running_sum,
    quantised_convolution,
]
SOUND_MODELS = {
    **{f"{row[0]}-{number}": lambda ir, row=row: single_op(ir, *row) for number, row in enumerate(SINGLE_OPS)},
    **{form.__name__: form for form in FORMS},
}
