#include "tests/perf/workloads.hpp"

#include "base/errors.hpp"
#include "check/check.hpp"
#include "ops/convolution/cases.hpp"
#include "ops/matmul/cases.hpp"
#include "ops/softmax/cases.hpp"

namespace keel::sweep {
namespace {

using check::Layout;
using check::WeightFormat;
using tune::Decoder;
using tune::fully_connected;
using tune::products_of;
using enum ElementType;

constexpr Decoder decoders[] = {
    {"SmolLM2-135M", 576, 1536, 9, 3, 49152, 30},
    {"Llama-3.2-1B", 2048, 8192, 32, 8, 128256, 16},
    tune::llama_3_8b,
};
constexpr std::int64_t prompt = 128;
constexpr std::int64_t context = 1024;

void add_formats(std::vector<Workload>& all, const Shape& shape, std::initializer_list<WeightFormat> formats) {
    for (const WeightFormat& format : formats)
        all.push_back(fully_connected(format.name(), format, shape, check::promise_for(format.codes)));
}

void add_fully_connected(std::vector<Workload>& all, const Shape& shape) {
    add_formats(all, shape,
                {{u4, 128, true},
                 {i4, 32},
                 {u8, 0, true},
                 {nf4, 64},
                 {f4e2m1, 32, false, false, true},
                 {f8e4m3, 32, false, false, true},
                 {f16},
                 {f32}});
    all.push_back(
        fully_connected("u4_asym_g128_float", {u4, 128, true}, shape, check::promise_for(u4, {.activation_group = 0})));
}

void add_gemm(std::vector<Workload>& all, const Shape& shape) {
    // Small products come in batches, as the heads of attention do.
    const Shape batch = element_count(shape) < (1 << 24) ? Shape{12} : Shape{};
    all.push_back({OpKind::gemm, "f32", shape,
                   [=](const Shape& sizes) { return check::random_gemm(batch, sizes, Layout::dense, Layout::dense); },
                   products_of(batch) * products_of(shape)});
}

void add_softmax(std::vector<Workload>& all, const Shape& shape) {
    all.push_back({OpKind::softmax, "f32", shape,
                   [](const Shape& sizes) { return check::random_softmax(sizes, Layout::dense); }});
}

void add_argmax(std::vector<Workload>& all, const Shape& shape) {
    all.push_back({OpKind::argmax, "f32", shape, [](const Shape& sizes) {
                       check::Case made("logits", OpKind::argmax);
                       made.add_input(f32, sizes, check::uniform(-20, 20, 1), Layout::dense);
                       made.set_output(i32, {sizes[0], 1}, Layout::dense);
                       return made;
                   }});
}

void add_attention(std::vector<Workload>& all, const Shape& shape) {
    all.push_back(tune::attention(shape, decoders[0], f32, false));
    if (shape[0] > 1 && shape[1] >= shape[0]) all.push_back(tune::attention(shape, decoders[0], f32, true));
}

void add_decoder(std::vector<Workload>& all, OpKind op, const Decoder& model) {
    const std::size_t first = all.size();
    for (const std::int64_t rows : {std::int64_t{1}, prompt}) {
        if (op == OpKind::fully_connected)
            add_formats(all, {rows, model.hidden, model.width}, {{u4, 64, true}, {q4_0}, {q4_k}, {u8, 0, true}, {f16}});
        if (op == OpKind::attention)
            all.push_back(tune::attention({rows == 1 ? 1 : context, context, model.head_size()}, model, f16, rows > 1));
    }
    if (op == OpKind::gemm) add_gemm(all, {prompt, model.hidden, model.width});
    if (op == OpKind::softmax) add_softmax(all, {model.heads * prompt, context});
    if (op == OpKind::argmax) add_argmax(all, {1, model.vocabulary});
    for (std::size_t i = first; i < all.size(); ++i) all[i].model = model.name;
}

void add_convolution(std::vector<Workload>& all, const std::string& name, check::ConvolutionSpec spec) {
    spec.layout = Layout::dense;
    const std::int64_t pixels = element_count(check::windowed(spec.image, spec.window)) / spec.image.back();
    const Shape shape = {spec.window.is_transposed ? element_count(spec.image) / spec.image.back() : pixels,
                         spec.columns, spec.window.taps() * spec.image.back() / spec.window.groups};
    all.push_back({OpKind::convolution, "f32_" + name, shape,
                   [=](const Shape&) { return check::random_convolution(name, spec); }, products_of(shape)});
}

void add_square_convolution(std::vector<Workload>& all, const Shape& shape) {
    const check::ConvolutionSpec spec = check::convolution_like(shape);
    add_convolution(all, spec.window.taps() == 1 ? "1x1" : "3x3", spec);
}

/// ResNet-50's stem and the three layers of each of its stages, then what other models add.
void add_model_convolutions(std::vector<Workload>& all) {
    using check::square_window;
    add_convolution(all, "7x7_stride2", {{1, 1, 224, 224, 3}, 64, square_window({7, 2, 1, 3, 3})});
    for (std::int64_t side = 56, width = 64; side >= 7; side /= 2, width *= 2) {
        add_square_convolution(all, {side * side, width, 4 * width});
        add_square_convolution(all, {side * side, width, 9 * width});
        add_square_convolution(all, {side * side, 4 * width, width});
    }
    add_convolution(all, "3x3_stride2", {{1, 1, 28, 28, 256}, 256, square_window({3, 2, 1, 1, 1})});
    add_convolution(all, "vit_patches", {{1, 1, 224, 224, 3}, 768, square_window({16, 16})});
    add_convolution(all, "whisper", {{1, 1, 1, 3000, 384}, 384, {{{{}, {}, {3, 2, 1, 1, 1}}}}});
    WindowParams grouped = square_window({3, 1, 1, 1, 1});
    grouped.groups = 144;
    add_convolution(all, "depthwise", {{1, 1, 56, 56, 144}, 144, grouped});
    grouped.groups = 32;
    add_convolution(all, "32_groups", {{1, 1, 56, 56, 128}, 128, grouped});
    grouped = square_window({5, 1, 1, 2, 2});
    grouped.groups = 672;
    add_convolution(all, "depthwise_5x5", {{1, 1, 14, 14, 672}, 672, grouped});
    WindowParams doubling = square_window({4, 2, 1, 1, 1});
    doubling.is_transposed = true;
    add_convolution(all, "transposed_4x4", {{1, 1, 32, 32, 128}, 64, doubling});
    add_convolution(all, "transposed_line", {{1, 1, 1, 512, 256}, 128, {{{{}, {}, {16, 8, 1, 4, 4}}}, 1, true}});
}

}  // namespace

std::vector<Workload> workloads(const CheckFilter& filter, const std::string& type, const std::string& model) {
    std::vector<Workload> all;
    const auto over = [&](void (*add)(std::vector<Workload>&, const Shape&), const std::vector<Shape>& shapes) {
        for (const Shape& shape : filter.shape.empty() ? shapes : std::vector<Shape>{filter.shape}) add(all, shape);
    };
    for (const OpKind op : check::ops_to_check(filter)) {
        if (op == OpKind::fully_connected)
            over(add_fully_connected, {{1, 4096, 4096}, {4, 4096, 4096}, {128, 4096, 4096}, {128, 1536, 384}});
        if (op == OpKind::gemm) over(add_gemm, {{384, 4096, 4096}, {1024, 1024, 1024}, {128, 128, 32}, {512, 64, 512}});
        if (op == OpKind::softmax) over(add_softmax, {{1536, 128}, {6144, 512}, {256, 4096}, {32, 32000}});
        if (op == OpKind::attention)
            over(add_attention, {{256, 256, 64}, {2048, 2048, 64}, {2048, 2048, 128}, {1, 2048, 64}});
        if (op == OpKind::argmax) over(add_argmax, {{32, 32000}});
        for (const Decoder& decoder : decoders) {
            if (filter.shape.empty()) add_decoder(all, op, decoder);
        }
        if (op == OpKind::convolution && !filter.op.empty())
            filter.shape.empty() ? add_model_convolutions(all) : add_square_convolution(all, filter.shape);
    }
    std::erase_if(all, [&](const Workload& workload) {
        return workload.type.find(type) == std::string::npos || workload.model.find(model) == std::string::npos;
    });
    if (all.empty())
        refuse(
            "nothing to sweep: it covers fully_connected, gemm, softmax, attention, argmax and convolution, and types "
            "such as "
            "u4_asym_g128, i4_g32 and f32");
    return all;
}

std::vector<Workload> precision_settings(const Shape& shape) {
    std::vector<Workload> all;
    const auto add = [&](const std::string& name, const PrecisionSettings& settings, const Contract& stated = {}) {
        all.push_back(fully_connected(name, {u4, 128, true}, shape, check::promise_for(u4, settings, stated)));
    };
    add("src f32", {.activation_group = 0});
    add("q8 in groups of 32", {});
    add("q8 in groups of 128", {.activation_group = 128});
    add("q8 with shared exponents", {.shared_exponents = true});
    add("q4", {.narrowest = true}, {.src = Precision::q4});
    add("src f16, acc f16", {.hint = Precision::f16, .activation_group = 0, .narrowest = true});
    for (const ScaleOrder order :
         {ScaleOrder::f32, ScaleOrder::weight_first, ScaleOrder::activation_first, ScaleOrder::product})
        add("acc f16, order " + std::string(to_string(order)), check::half_gpu, {.scale_order = order});
    return all;
}

}  // namespace keel::sweep
