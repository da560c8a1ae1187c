#include "ops/kernel_operation.hpp"

#include "graph/operation.hpp"

namespace keel {
namespace {

class KernelOperation : public Operation {
public:
    explicit KernelOperation(const KernelParams& params) : params_(params) {}

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        std::vector<Shape> shapes;
        for (const Value& input : inputs) shapes.push_back(input.shape());
        return {Registered<ShapeRule>::of(kind_of(params_)).output(params_, shapes)};
    }

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        std::vector<TensorRef> tensors;
        for (const Value& input : inputs) tensors.push_back(input.tensor);
        outputs[0].tensor = lowering.allocate_for(outputs[0]);
        lowering.emit({.params = params_}, tensors, outputs[0].tensor);
    }

private:
    KernelParams params_;
};

}  // namespace

std::shared_ptr<const Operation> operation_for(const KernelParams& params) {
    return std::make_shared<KernelOperation>(params);
}

}  // namespace keel
