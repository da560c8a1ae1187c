// Launches that prepare an operand for the kernel that follows.
#pragma once

#include "kernel_selector/variant.hpp"

namespace keel {

struct Operand {
    BufferArgument buffer;
    TensorView view;
};

/// Dense f32 in a new scratch buffer.
Operand add_scratch_operand(KernelPlan& plan, const Shape& sizes);

/// Rows as dense f32, rounded as the arithmetic's `src` says.
Operand converted(KernelPlan& plan, const Operand& source, const Arithmetic& arithmetic, const DeviceFacts& device);

/// The first input as dense f32.
Operand copied(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device);

/// The activations of a fully connected op after its norm.
Operand normalised(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device);

/// The queries of attention after their rotation.
Operand rotated(KernelPlan& plan, const KernelDesc& op, const DeviceFacts& device);

/// quantise.cl and the macro of the source stage.
void define_source(Jit& jit, ElementType type, const Arithmetic& arithmetic);

}  // namespace keel
