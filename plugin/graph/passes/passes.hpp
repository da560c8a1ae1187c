// The passes that turn a model's graph into the one that runs, in their order.
#pragma once

#include "graph/graph.hpp"

namespace keel {

struct PassSettings {
    PrecisionSettings precision;
    bool fusion = true;
};

void run_passes(Graph& graph, const PassSettings& settings);

/// A request for f32 on a constant, or on a node of its decompression chain, binds the nodes that read it.
void spread_constant_contracts(Graph& graph);

/// Turns the constant operands of matmuls and embeddings into Weights, so that their chains are never computed.
void find_weights(Graph& graph);

void fold_constants(Graph& graph);

/// Layer and RMS norms in their decomposed forms, and a softmax with its scale and mask, each become one node.
void recognise_norms(Graph& graph);
void recognise_softmaxes(Graph& graph);

/// Gives each node its promise. Under KEEL_NARROWEST, a node that does not round its own output gains a step that does.
void assign_precision(Graph& graph, const PrecisionSettings& settings);

/// Makes literals of scalar constants, and products of small powers.
void simplify_expressions(Graph& graph);

/// Joins chains of element-wise nodes, and makes epilogues of them.
void fuse_expressions(Graph& graph);

/// Lets a matmul write in the order of the Transpose that follows it.
void choose_layouts(Graph& graph);

}  // namespace keel
