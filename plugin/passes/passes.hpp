// The passes that turn a model's graph into the one that runs, in their order.
#pragma once

#include "graph/graph.hpp"

namespace keel {

struct PassSettings {
    PrecisionSettings precision;
    bool fusion = true;
    bool joins_matmuls = true;  ///< whether the device gains from norms, gates and siblings inside a matmul
    ElementType cache_type = ElementType::f32;
    std::vector<std::string> skipped;  ///< of `optional_passes`
};

/// The names of the passes that change only how a model runs, and not what it means.
std::vector<std::string> optional_passes();

void run_passes(Graph& graph, const PassSettings& settings);

/// A recurrent layer's product with its inputs becomes a MatMul, and the tiling of its other weights a node that folds.
void split_rnns(Graph& graph);

/// A request for f32 on a constant, or on a node of its decompression chain, binds the nodes that read it.
void spread_constant_contracts(Graph& graph);

/// A convolution or a matmul of two operands that the model has quantised multiplies their codes.
void find_integer_products(Graph& graph, const PassSettings& settings);

/// Turns the constant operands of matmuls and embeddings into Weights, so that their chains are never computed.
void find_weights(Graph& graph);

void fold_constants(Graph& graph);

/// An exported atan2 gives 0 at the origin, where its quotient alone would give NaN.
void define_angles(Graph& graph);

/// Exporters give each MaxPool a second output, which would cost a step of its own though nothing reads it.
void drop_unused_indices(Graph& graph);

/// An SSD's search for the best boxes of each class, which is unrolled, becomes one node.
void join_class_loops(Graph& graph);

/// Layer and RMS norms in their decomposed forms, and a softmax with its scale and mask, each become one node.
void recognise_norms(Graph& graph);
void recognise_softmaxes(Graph& graph);

/// x * cos + turned(x) * sin, for both ways of pairing.
void recognise_ropes(Graph& graph);

/// Constant tables of cos and sin get whole rows, once for all layers. Nodes that look up the same rows become one.
void share_rotary_tables(Graph& graph);

/// x * (1 + erf(x / sqrt(2))) / 2, with its factors in any order.
void recognise_gelus(Graph& graph);

/// MatMul -> softmax -> MatMul.
void recognise_attention(Graph& graph);

/// Notes which causal attentions read keys from earlier inferences. That is part of what they mean, so it must not
/// depend on whether `find_caches` takes their variables.
void find_past_keys(Graph& graph);

/// Attention takes over the repeating of grouped heads, and the transposing of K.
void simplify_attention(Graph& graph);

/// Where attention reads two variables that only grow, they become a cache of this type.
void find_caches(Graph& graph, ElementType type);

/// A recurrence takes over the gather of its states.
void fuse_state_gathers(Graph& graph);

/// Attention takes over the rotation of Q, and a cache write that of K.
void fuse_rotations(Graph& graph);

/// Where a model reads only the first or the last row of a tensor, as a classifier does, the layers before that compute
/// only that row.
void drop_unread_rows(Graph& graph);

/// Gives each node its promise. Under KEEL_NARROWEST, a node that does not round its own output gains a step that does.
void assign_precision(Graph& graph, const PrecisionSettings& settings);

/// Makes literals of scalar constants, and products of small powers.
void simplify_expressions(Graph& graph);

/// A mask that is made from smaller tensors is computed inside attention, and never stored.
void fuse_masks(Graph& graph);

/// Joins chains of element-wise nodes, and makes epilogues of them.
void fuse_expressions(Graph& graph);

/// Matmuls that read the same activations become one: gate with up, and Q with K and V. Each takes in the norm before
/// it.
void join_matmuls(Graph& graph);

/// Lets a matmul or attention write in the order of the Transpose that follows it.
void choose_layouts(Graph& graph);

}  // namespace keel
