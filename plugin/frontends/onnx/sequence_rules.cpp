// Ops on sequences and signals: recurrent layers, Fourier transforms and their tables. Random numbers are here too.
#include <bit>

#include "base/elements.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/fourier/fourier.hpp"
#include "ops/fourier/tables.hpp"
#include "ops/random/random.hpp"
#include "ops/rnn/rnn.hpp"
#include "ops/sequence/sequences.hpp"

namespace keel::onnx {
namespace {

struct KnownActivation {
    RnnActivation defaults;
    bool has_alpha = false;
    bool has_beta = false;
};

const std::map<std::string, KnownActivation>& known_activations() {
    using enum RnnActivation::Kind;
    static const std::map<std::string, KnownActivation> known = {
        {"sigmoid", {{sigmoid}}},
        {"tanh", {{tanh}}},
        {"relu", {{relu}}},
        {"affine", {{affine, 1, 0}, true, true}},
        {"leakyrelu", {{leaky_relu, 0.01F}, true}},
        {"thresholdedrelu", {{thresholded_relu, 1}, true}},
        {"scaledtanh", {{scaled_tanh, 1, 1}, true, true}},
        {"hardsigmoid", {{hard_sigmoid, 0.2F, 0.5F}, true, true}},
        {"elu", {{elu, 1}, true}},
        {"softsign", {{softsign}}},
        {"softplus", {{softplus}}},
    };
    return known;
}

/// Each activation that has an alpha or a beta takes the next of that list.
void read_activations(Call& call, RnnParams& params) {
    const std::size_t count = params.activation_count();
    const std::size_t needed = count * static_cast<std::size_t>(params.directions());
    const std::vector<std::string> names = call.texts("activations");
    // A plain RNN's default names two, even for one direction.
    if (!names.empty() && names.size() != needed && !(params.cell == RnnCell::plain && names.size() == 2))
        refuse("it has {} activations, and needs {}", names.size(), needed);
    const std::vector<float> alphas = call.reals("activation_alpha");
    const std::vector<float> betas = call.reals("activation_beta");
    auto alpha = alphas.begin();
    auto beta = betas.begin();
    for (std::size_t i = 0; i < needed; ++i) {
        const std::string name = !names.empty() ? names[i] : count > 1 && i % count == 0 ? "sigmoid" : "tanh";
        const auto found = known_activations().find(lower_case(name));
        if (found == known_activations().end()) refuse("Keel has no activation '{}'", printable(name));
        RnnActivation& activation = params.activations.at(i / count).at(i % count) = found->second.defaults;
        if (found->second.has_alpha && alpha != alphas.end()) activation.alpha = *alpha++;
        if (found->second.has_beta && beta != betas.end()) activation.beta = *beta++;
    }
}

/// ONNX has a bias for the input and one for the state. They are one sum, but where a reset comes between.
ValueId summed_biases(Call& call, ValueId both, const RnnParams& params, std::int64_t units) {
    const std::int64_t half = params.gates() * units;
    const Shape shape = call.shape(both);
    if (shape.size() != 2 || !common_size(shape[1], 2 * half))
        refuse("its biases must have shape {}, not {}", shape_text({params.directions(), 2 * half}), shape_text(shape));
    const std::int64_t summed = params.cell == RnnCell::linear_gru ? half - units : half;
    const ValueId sums =
        apply(call, ScalarOp::add, {slice(call, both, 1, 0, summed), slice(call, both, 1, half, half + summed)});
    if (summed == half) return sums;
    return concat(call, {sums, slice(call, both, 1, summed, half), slice(call, both, 1, half + summed)}, 1);
}

void recurrent(Call& call, RnnCell cell) {
    using Role = Rnn::Role;
    RnnParams params{.cell = cell,
                     .clip = call.real("clip", 0),
                     .gate_places = {.input = 0, .forget = 2, .candidate = 3, .output = 1}};
    if (cell == RnnCell::gru && call.flag("linear_before_reset", false)) params.cell = RnnCell::linear_gru;
    if (cell == RnnCell::lstm) params.couples_gates = call.flag("input_forget", false);
    params.direction = call.enumerator<RnnDirection>("direction", {"forward", "reverse", "bidirectional"});
    read_activations(call, params);

    // The roles are in the order of the inputs.
    std::vector<Role> roles;
    ValueIds inputs;
    const ValueId data = call.float_input(0);
    for (std::size_t index = 0;
         index <= static_cast<std::size_t>(cell == RnnCell::lstm ? Role::peepholes : Role::hidden); ++index) {
        const auto role = static_cast<Role>(index);
        if (role > Role::recurrent && !call.has_input(index)) continue;
        roles.push_back(role);
        inputs.push_back(role == Role::lengths ? call.integer_input(index) : call.input_like(index, data));
    }
    const bool is_batch_first = call.flag("layout", false);
    const std::int64_t units =
        call.has("hidden_size") || call.rank(inputs[2]) != 3 ? call.integer("hidden_size") : call.shape(inputs[2])[2];
    const auto layer =
        std::make_shared<Rnn>(params, units, is_batch_first ? RnnLayout::batch_first : RnnLayout::steps_first, roles);
    if (call.has_input(3)) inputs[3] = summed_biases(call, inputs[3], params, units);

    ValueIds outputs = call.add(layer, inputs, 1 + static_cast<std::size_t>(params.states()));
    if (is_batch_first) outputs[0] = transpose(call, outputs[0], {0, 2, 1, 3});
    for (std::size_t i = 0; i < outputs.size(); ++i) call.define(i, outputs[i]);
}

ValueId dft(Call& call) {
    constexpr int axis_as_input = 20;
    ValueIds inputs = {call.float_input(0)};
    if (call.opset < axis_as_input) {
        inputs.push_back(index(call, call.integer("axis", 1)));
    } else {
        inputs.push_back(call.has_input(2) ? call.integer_input(2) : index(call, -2));
    }
    if (call.has_input(1)) inputs.push_back(call.integer_input(1));
    const DftAttributes attributes = {call.flag("inverse", false), call.flag("onesided", false),
                                      /*always_has_parts=*/true};
    return call.add(std::make_shared<Dft>(attributes), inputs);
}

ValueId stft(Call& call) {
    const ValueId signal = call.float_input(0);
    const ValueId size = call.has_input(3)   ? call.integer_input(3)
                         : call.has_input(2) ? size_of(call, call.input(2), 0)
                                             : size_of(call, signal, 1);
    const ValueId window = call.has_input(2)
                               ? call.input_like(2, signal)
                               : broadcast_to(call, number_like(call, signal, 1), reshape(call, size, {1}));
    // PyTorch exports a real signal with no axis for its parts.
    const StftAttributes attributes = {
        .is_one_sided = call.flag("onesided", true), .has_parts = call.rank(signal) != 2, .pads_window = false};
    return call.add(std::make_shared<Stft>(attributes), {signal, window, size, call.integer_input(1)});
}

ElementType type_attribute(Call& call, const std::string& name, ElementType otherwise) {
    const ElementType type = call.has(name) ? element_type(call.integer(name)) : otherwise;
    if (is_weight_only(type)) refuse("it cannot give {}", to_string(type));
    return type;
}

ValueId window(Call& call, const std::array<double, 3>& terms) {
    const ElementType type = type_attribute(call, "output_datatype", ElementType::f32);
    return call.add(std::make_shared<CosineWindow>(terms, call.flag("periodic", true), type), {call.integer_input(0)});
}

ValueId hamming_window(Call& call) {
    constexpr int with_coefficients = 29;
    if (call.opset < with_coefficients) return window(call, {25.0 / 46, 21.0 / 46});
    return window(call, {call.real("alpha", 0.54F), call.real("beta", 0.46F)});
}

ValueId mel_weights(Call& call) {
    return call.add(std::make_shared<MelWeights>(type_attribute(call, "output_datatype", ElementType::f32)),
                    {call.integer_input(0), call.integer_input(1), call.integer_input(2), call.float_input(3),
                     call.float_input(4)});
}

/// ONNX names no generator, so a seed only makes the sequence of inferences repeat.
Seed read_seed(Call& call) {
    return call.has("seed") ? Seed{std::bit_cast<std::uint32_t>(call.real("seed"))} : Seed{};
}

/// The shape and the type are attributes, or those of an input.
Rule random_rule(bool is_normal, bool is_like) {
    return giving([=](Call& call) {
        if (!is_like && !call.has("shape")) refuse("attribute shape is missing");
        const ValueId shape = is_like ? shape_of(call, call.input(0)) : list(call, call.integers("shape"));
        const ElementType type = type_attribute(call, "dtype", is_like ? call.type(call.input(0)) : ElementType::f32);
        if (!is_float(type)) refuse("it gives floats, not {}", to_string(type));
        const ElementType held = is_normal ? ElementType::f32 : type;
        const ValueIds inputs = {shape, number(call, held, call.real(is_normal ? "mean" : "low", 0)),
                                 number(call, held, call.real(is_normal ? "scale" : "high", 1))};
        if (is_normal) return call.add(std::make_shared<RandomNormal>(type, read_seed(call)), inputs);
        return call.add(std::make_shared<RandomUniform>(type, read_seed(call)), inputs);
    });
}

ValueId bernoulli(Call& call) {
    constexpr ElementType f32 = ElementType::f32;
    const ValueId chances = call.float_input(0);
    const ValueId drawn = call.add(std::make_shared<RandomUniform>(f32, read_seed(call)),
                                   {shape_of(call, chances), number(call, f32, 0), number(call, f32, 1)});
    return cast(call, apply(call, ScalarOp::less, {drawn, cast(call, chances, f32)}),
                type_attribute(call, "dtype", call.type(chances)));
}

ValueId multinomial(Call& call) {
    const ElementType type = type_attribute(call, "dtype", ElementType::i32);
    if (type != ElementType::i32 && type != ElementType::i64) refuse("it gives i32 or i64, not {}", to_string(type));
    return call.add(std::make_shared<Multinomial>(type, read_seed(call), /*has_logarithms=*/true, /*replaces=*/true),
                    {call.float_input(0), index(call, call.integer("sample_size", 1))});
}

ValueId reverse_sequence(Call& call) {
    return call.add(call.shared<ReverseSequence>(call.integer("batch_axis", 1), call.integer("time_axis", 0)),
                    {call.input(0), call.integer_input(1)});
}

}  // namespace

void add_sequence_rules(Rules& rules) {
    constexpr int without_output_sequence = 7;
    for (const auto& [name, cell] : {std::pair("RNN", RnnCell::plain), {"GRU", RnnCell::gru}, {"LSTM", RnnCell::lstm}})
        rules[name] = {[cell = cell](Call& call) { recurrent(call, cell); }, without_output_sequence};
    rules["ReverseSequence"] = giving(reverse_sequence);

    rules["DFT"] = giving(dft);
    rules["STFT"] = giving(stft);
    rules["HannWindow"] = giving([](Call& call) { return window(call, {0.5, 0.5}); });
    rules["HammingWindow"] = giving(hamming_window);
    rules["BlackmanWindow"] = giving([](Call& call) { return window(call, {0.42, 0.5, 0.08}); });
    rules["MelWeightMatrix"] = giving(mel_weights);

    rules["RandomUniform"] = random_rule(/*is_normal=*/false, /*is_like=*/false);
    rules["RandomUniformLike"] = random_rule(/*is_normal=*/false, /*is_like=*/true);
    rules["RandomNormal"] = random_rule(/*is_normal=*/true, /*is_like=*/false);
    rules["RandomNormalLike"] = random_rule(/*is_normal=*/true, /*is_like=*/true);
    rules["Bernoulli"] = giving(bernoulli);
    rules["Multinomial"] = giving(multinomial);
}

}  // namespace keel::onnx
