// Layers on sequences and signals: recurrent layers, Fourier transforms and CTC. Random numbers are here too.
#include <charconv>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "frontends/openvino/layer.hpp"
#include "ops/ctc/ctc.hpp"
#include "ops/fourier/fourier.hpp"
#include "ops/random/random.hpp"
#include "ops/rnn/rnn.hpp"
#include "ops/sequence/sequences.hpp"

namespace keel {
namespace {

using enum Takes;

void read_activations(const Layer& layer, RnnParams& params) {
    // In the order of RnnActivation::Kind. None of them has a parameter.
    const std::vector<std::string> known = {"sigmoid", "tanh", "relu"};
    layer.ignore("activations_alpha");
    layer.ignore("activations_beta");
    std::vector<std::string> names = split(layer.text("activations", ""), ',');
    if (names.empty()) names = {params.cell == RnnCell::plain ? "tanh" : "sigmoid", "tanh", "tanh"};
    if (names.size() < params.activation_count())
        refuse("it has {} activations, and needs {}", names.size(), params.activation_count());
    for (std::size_t slot = 0; slot < params.activation_count(); ++slot) {
        const auto found = std::ranges::find(known, trim(names[slot]));
        if (found == known.end()) refuse("an activation is '{}', and Keel takes {}", names[slot], join(known, " or "));
        for (auto& direction : params.activations)
            direction.at(slot).kind = static_cast<RnnActivation::Kind>(found - known.begin());
    }
}

LstmGates read_gate_places(const Layer& layer) {
    const std::string order = layer.choice("weights_format", {"fico", "icof", "ifco", "ifoc", "iofc"});
    const auto place = [&](char gate) { return static_cast<std::int8_t>(order.find(gate)); };
    return {place('i'), place('f'), place('c'), place('o')};
}

LayerRule rnn_rule(RnnCell cell, RnnLayout layout) {
    using Role = Rnn::Role;
    const bool is_cell = layout == RnnLayout::one_step;
    std::vector<Role> roles = {Role::data, Role::hidden};
    if (cell == RnnCell::lstm) roles.push_back(Role::cell);
    if (!is_cell) roles.push_back(Role::lengths);
    for (const Role role : {Role::weights, Role::recurrent, Role::biases}) roles.push_back(role);
    if (cell == RnnCell::lstm) roles.push_back(Role::peepholes);
    Signature signature;
    for (const Role role : roles) {
        if (role == Role::biases) signature.push_back(optionally);
        signature.push_back(role == Role::data ? floats : role == Role::lengths ? integers : alike);
    }
    return {signature, [=](const Layer& layer) {
                RnnParams params{.cell = cell};
                if (cell == RnnCell::gru && layer.flag("linear_before_reset", false)) params.cell = RnnCell::linear_gru;
                if (!is_cell)
                    params.direction =
                        layer.enumerator<RnnDirection>("direction", {"forward", "reverse", "bidirectional"});
                read_activations(layer, params);
                if (layer.attributes.contains("clip")) params.clip = static_cast<float>(layer.real("clip"));
                if (cell == RnnCell::lstm) {
                    params.gate_places = read_gate_places(layer);
                    params.couples_gates = layer.flag("input_forget", false);
                }
                std::vector<Role> given = roles;
                given.resize(layer.input_types.size());
                return make<Rnn>(params, layer.integer("hidden_size"), layout, given);
            }};
}

LayerRule dft_rule(const DftAttributes& attributes) {
    return {{floats, integers, optionally, integers}, [=](const Layer&) { return make<Dft>(attributes); }};
}

/// Seeds are written without a sign. Where both are 0, there is none.
Seed read_seed(const Layer& layer, Seed::Sequence sequence) {
    const auto read = [&](const std::string& name) {
        const std::string text = layer.text(name, "0");
        std::uint64_t seed = 0;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
        if (error != std::errc() || end != text.data() + text.size())
            refuse("attribute {} is '{}', which is no seed", name, text);
        return seed;
    };
    const std::uint64_t key = read("global_seed");
    const std::uint64_t stream = read("op_seed");
    return key == 0 && stream == 0 ? Seed{} : Seed{key, stream, sequence};
}

OperationPtr make_random_uniform(const Layer& layer) {
    const ElementType type = layer.element_type("output_type");
    layer.require_same_type(1, 2);
    if (layer.input_types[1] != type)
        refuse("its bounds are {}, and its output {}", to_string(layer.input_types[1]), to_string(type));
    const bool is_pytorch = layer.choice("alignment", {"tensorflow", "pytorch"}) == "pytorch";
    return make<RandomUniform>(type,
                               read_seed(layer, is_pytorch ? Seed::Sequence::mersenne : Seed::Sequence::continues));
}

OperationPtr make_multinomial(const Layer& layer) {
    return make<Multinomial>(layer.index_type("convert_type", ElementType::i64),
                             read_seed(layer, Seed::Sequence::repeats), layer.flag("log_probs", false),
                             layer.flag("with_replacement", true));
}

OperationPtr make_ctc_decoder(const Layer& layer) {
    return make<CtcGreedyDecoder>(layer.flag("merge_repeated", true),
                                  layer.index_type("classes_index_type", ElementType::i32),
                                  layer.index_type("sequence_length_type", ElementType::i32));
}

OperationPtr make_ctc_loss(const Layer& layer) {
    return make<CtcLoss>(CtcLossAttributes{.params = {.merges_repeats = layer.flag("ctc_merge_repeated", true)},
                                           .collapses_labels = layer.flag("preprocess_collapse_repeated", false),
                                           .has_unique_labels = layer.flag("unique", false)});
}

}  // namespace

void add_sequence_rules(LayerRules& rules) {
    for (const auto& [name, cell] :
         {std::pair("RNN", RnnCell::plain), {"GRU", RnnCell::gru}, {"LSTM", RnnCell::lstm}}) {
        rules[std::string(name) + "Cell"] = rnn_rule(cell, RnnLayout::one_step);
        rules[std::string(name) + "Sequence"] = rnn_rule(cell, RnnLayout::batch_first);
    }

    rules["DFT"] = dft_rule({});
    rules["IDFT"] = dft_rule({.is_inverse = true});
    rules["RDFT"] = dft_rule({.is_one_sided = true});
    rules["IRDFT"] = dft_rule({.is_inverse = true, .is_one_sided = true});
    rules["STFT"] = {{floats, alike, integers, integers}, [](const Layer& layer) {
                         return make<Stft>(StftAttributes{.bins_first = layer.flag("transpose_frames", false)});
                     }};
    rules["ISTFT"] = {{floats, alike, integers, integers, optionally, integers}, [](const Layer& layer) {
                          return make<InverseStft>(layer.flag("center", false), layer.flag("normalized", false));
                      }};

    rules["RandomUniform"] = {{integers, numbers, numbers}, make_random_uniform};
    rules["Multinomial"] = {{floats, integers}, make_multinomial};

    rules["ReverseSequence"] = {{any, numbers}, [](const Layer& layer) {
                                    return make<ReverseSequence>(layer.integer("batch_axis", 0),
                                                                 layer.integer("seq_axis", 1));
                                }};
    rules["GatherTree"] = {{numbers, alike, alike, alike}, plain<GatherTree>};
    rules["CTCGreedyDecoder"] = {{floats, alike}, [](const Layer& layer) {
                                     return make<MaskedCtcGreedyDecoder>(layer.flag("ctc_merge_repeated", true));
                                 }};
    rules["CTCGreedyDecoderSeqLen"] = {{floats, integers, optionally, integers}, make_ctc_decoder};
    rules["CTCLoss"] = {{floats, integers, integers, integers, optionally, integers}, make_ctc_loss};
}

}  // namespace keel
