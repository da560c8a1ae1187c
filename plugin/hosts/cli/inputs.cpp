#include "hosts/cli/inputs.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "base/view.hpp"
#include "hosts/cli/conversion.hpp"
#include "hosts/cli/npy.hpp"

namespace keel::cli {
namespace {

constexpr std::int64_t usual_length = 128;

/// Floats in [-1, 1), and integers of 1, which is both a valid token and an open mask. Beams keep their order.
Tensor made_up(const Port& port, const Shape& shape) {
    limits::check_shape(shape);
    Tensor tensor(port.type, shape);
    std::minstd_rand random(1);
    std::uniform_real_distribution<float> real(-1, 1);
    for (std::int64_t i = 0, count = element_count(shape); i < count; ++i) {
        const float whole = port.name == "beam_idx" ? static_cast<float>(i) : 1;
        store_float(port.type, static_cast<std::byte*>(tensor.data()), i, is_float(port.type) ? real(random) : whole);
    }
    return tensor;
}

/// Matches each NAME=VALUE with its input, once.
class InputClaims {
public:
    InputClaims(std::vector<Port> inputs, const std::string& path) : ports(std::move(inputs)), path_(path) {}

    /// The input and the value of NAME=VALUE. Either may hold '=', and a model's only input needs no name.
    std::pair<std::size_t, std::string> claim(const std::string& argument) {
        std::vector<std::string> known;
        for (std::size_t index = 0; index < ports.size(); ++index) {
            known.push_back("'" + ports[index].name + "'");
            const auto& names = ports[index].names;
            const auto name =
                std::ranges::find_if(names, [&](const std::string& each) { return argument.starts_with(each + "="); });
            const bool unnamed = ports.size() == 1 && argument.find('=') == std::string::npos;
            if (name == names.end() && !unnamed) continue;
            if (!claimed_.insert(index).second) refuse("{}: input '{}' is given twice", path_, ports[index].name);
            return {index, unnamed ? argument : argument.substr(name->size() + 1)};
        }
        refuse("{}: there is no input '{}': give NAME=... for {}", path_, argument.substr(0, argument.find('=')),
               known.empty() ? "none" : join(known, ", "));
    }

    bool is_claimed(std::size_t index) const { return claimed_.contains(index); }

    const std::vector<Port> ports;

private:
    const std::string& path_;
    std::set<std::size_t> claimed_;
};

Tensor read_input(const Port& port, const std::string& file) {
    return in_context([&] { return "input '" + port.name + "'"; },
                      [&] {
                          const Tensor tensor = read_npy(file);
                          return in_context([&] { return file; }, [&] { return converted_to(port.type, tensor); });
                      });
}

/// Open sizes follow the last --shape of the same rank, or else are its batch, or 1, and lengths of 128.
Shape usual_shape(const CompiledModel& model, std::size_t index, const Port& port, const Shape& last_shape) {
    Shape wanted(port.shape->size(), usual_length);
    if (!wanted.empty()) wanted[0] = last_shape.empty() ? 1 : last_shape[0];
    Shape shape = model.nearest_input_shape(index, last_shape.size() == wanted.size() ? last_shape : wanted);
    if (!is_static(*port.shape))
        warn_once(port.name,
                  fmt::format("input '{}' has no --shape, so it is {}", printable(port.name), shape_text(shape)));
    return shape;
}

}  // namespace

void set_inputs(InferRequest& request, const CompiledModel& model, const Options& options, bool make_up) {
    InputClaims claims(model.inputs(), options.model);
    for (const std::string& argument : options.inputs) {
        const auto claimed = claims.claim(argument);
        const Tensor tensor = read_input(claims.ports[claimed.first], claimed.second);
        in_context([&] { return claimed.second; }, [&] { request.set_input_tensor(claimed.first, tensor); });
    }
    Shape last_shape;
    for (const std::string& argument : options.shapes) {
        const auto [index, shape] = claims.claim(argument);
        request.set_input_tensor(index, made_up(claims.ports[index], last_shape = parse_shape(shape)));
    }
    for (std::size_t index = 0; make_up && index < claims.ports.size(); ++index) {
        const Port& port = claims.ports[index];
        if (claims.is_claimed(index)) continue;
        if (!port.shape) refuse("{}: input '{}' has no fixed rank: give it a --shape", options.model, port.name);
        request.set_input_tensor(index, made_up(port, usual_shape(model, index, port, last_shape)));
    }
}

void set_open_sizes(InferRequest& request, const CompiledModel& model, std::int64_t length, std::int64_t past) {
    const std::vector<Port> ports = model.inputs();
    const std::vector<Port> outputs = model.outputs();
    const auto is_past = [](const Port& port) { return port.name.starts_with("past"); };
    if (request.query_state().empty() && std::ranges::none_of(ports, is_past)) past = 0;
    for (std::size_t index = 0; index < ports.size(); ++index) {
        const Port& port = ports[index];
        if (!port.shape) refuse("input '{}' has no fixed rank", port.name);
        Shape wanted(port.shape->size(), is_past(port) ? past : port.name == "attention_mask" ? past + length : length);
        if (!wanted.empty()) wanted[0] = 1;
        // GenAI's models leave the size of a head open in a past, and have it in the present that comes of it.
        const std::string present = "present" + port.name.substr(std::min(port.name.find('.'), port.name.size()));
        const auto grown = std::ranges::find(outputs, present, &Port::name);
        if (is_past(port) && grown != outputs.end() && grown->shape && grown->shape->size() == wanted.size() &&
            !wanted.empty() && grown->shape->back() > 0)
            wanted.back() = grown->shape->back();
        request.set_input_tensor(index, made_up(port, model.nearest_input_shape(index, wanted)));
    }
}

std::map<std::string, Tensor> read_inputs(const std::vector<Port>& ports, const Options& options) {
    InputClaims claims(ports, options.model);
    std::map<std::string, Tensor> tensors;
    for (const std::string& argument : options.inputs) {
        const auto [index, file] = claims.claim(argument);
        tensors[ports[index].name] = read_input(ports[index], file);
    }
    return tensors;
}

}  // namespace keel::cli
