#include "tests/threads/model.hpp"

#include <fmt/core.h>

#include <cmath>

namespace keel::test {
namespace {

constexpr int small_layers = 26;
constexpr std::int64_t large_axis = 4096;

class Writer {
public:
    int op(const std::string& type, const std::vector<int>& inputs, const std::string& data = "",
           const std::string& name = "") {
        std::string ports;
        for (std::size_t port = 0; port < inputs.size(); ++port) {
            ports += fmt::format("<port id='{}'/>", port);
            edges_ += fmt::format("<edge from-layer='{}' from-port='9' to-layer='{}' to-port='{}'/>", inputs[port],
                                  count_, port);
        }
        layers_ +=
            fmt::format("<layer id='{}' name='{}' type='{}' version='opset8'><data {}/><input>{}</input>{}</layer>",
                        count_, name.empty() ? type + std::to_string(count_) : name, type, data, ports,
                        type == "Result" ? "" : "<output><port id='9'/></output>");
        return count_++;
    }

    template <typename Element>
    int constant(const std::string& shape, std::int64_t count, double largest) {
        const std::size_t offset = weights_.size();
        for (std::int64_t i = 0; i < count; ++i) {
            const auto value = static_cast<Element>(largest * std::sin(static_cast<double>(i * i + count_)));
            weights_.append(reinterpret_cast<const char*>(&value), sizeof value);
        }
        return op("Const", {},
                  fmt::format("element_type='{}' shape='{}' offset='{}' size='{}'", sizeof(Element) == 1 ? "i8" : "f32",
                              shape, offset, weights_.size() - offset));
    }

    template <typename Element>
    int matrix(double largest) {
        return constant<Element>(fmt::format("{0},{0}", model_width), model_width * model_width, largest);
    }

    int cached(const std::string& name, int added) {
        const std::string variable =
            fmt::format("variable_id='{}' variable_type='f32' variable_shape='1,2,?,{}'", name, model_width);
        const int all = op("Concat", {op("ReadValue", {}, variable), added}, "axis='2'");
        op("Assign", {all}, fmt::format("variable_id='{}'", name));
        return all;
    }

    os::Path save(const TemporaryFolder& folder) const {
        folder.write("model.bin", weights_);
        return folder.write(
            "model.xml", fmt::format("<net version='11'><layers>{}</layers><edges>{}</edges></net>", layers_, edges_));
    }

private:
    int count_ = 0;
    std::string layers_;
    std::string edges_;
    std::string weights_;
};

}  // namespace

os::Path write_model(const TemporaryFolder& folder) {
    Writer ir;
    const int x = ir.op("Parameter", {}, fmt::format("element_type='f32' shape='1,2,?,{}'", model_width), "x");
    const int codes = ir.op("Convert", {ir.matrix<std::int8_t>(127)}, "destination_type='f32'");
    const int weights = ir.op("Multiply", {codes, ir.constant<float>("", 1, 0.01)});
    const int hidden = ir.op("ReLU", {ir.op("MatMul", {x, weights})}, "", "relu");
    const int keys = ir.cached("keys", hidden);
    int y = ir.op("ScaledDotProductAttention", {x, keys, ir.cached("values", x)}, "causal='false'");
    for (int layer = 0; layer < small_layers; ++layer) y = ir.op("MatMul", {y, ir.matrix<float>(0.25)});
    ir.op("Result", {y});
    ir.op("Result", {ir.op("Multiply", {x, ir.constant<float>(fmt::format("{},1,1,1", large_axis), large_axis, 1)})});
    return ir.save(folder);
}

}  // namespace keel::test
