// Recurrent layers, Fourier transforms, random bits and CTC, each by its definition.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>
#include <utility>

#include "tests/kernels/oracle.hpp"

namespace keel::test {
namespace {

using Numbers = std::vector<double>;

double activation_of(const RnnActivation& activation, double x) {
    const double a = activation.alpha, b = activation.beta;
    const std::array results = {(1 + std::tanh(x / 2)) / 2,
                                std::tanh(x),
                                std::max(x, 0.0),
                                a * x + b,
                                x >= 0 ? x : a * x,
                                x >= a ? x : 0,
                                a * std::tanh(b * x),
                                std::min(std::max(a * x + b, 0.0), 1.0),
                                x >= 0 ? x : a * (std::exp(x) - 1),
                                x / (1 + std::abs(x)),
                                std::log(1 + std::exp(x))};
    return results.at(static_cast<std::size_t>(activation.kind));
}

}  // namespace

Numbers rnn_oracle(const check::Case& tested) {
    const RnnParams& params = tested.op.rnn();
    std::vector<Numbers> in;
    for (std::size_t input = 0; input < tested.op.inputs.size(); ++input) in.push_back(read_input(tested, input));
    const Shape& sizes = tested.op.inputs[0].sizes;
    const std::int64_t steps = sizes[0], walks = sizes[1] * sizes[2], gates = sizes[3], units = sizes[4];
    Numbers output(tested.op.output.count());
    for (std::int64_t walk = 0; walk < walks; ++walk) {
        const std::int64_t d = walk / sizes[2];
        const auto length = static_cast<std::int64_t>(in[RnnInput::lengths][walk % sizes[2]]);
        const auto first_state = [&](std::size_t input) {
            return Numbers(in[input].begin() + walk * units, in[input].begin() + (walk + 1) * units);
        };
        const auto f = [&](std::size_t slot, double x) {
            if (params.clip > 0 && slot < 2) x = std::min<double>(std::max<double>(x, -params.clip), params.clip);
            return activation_of(params.activations.at(d).at(slot), x);
        };
        const auto bias = [&](std::int64_t gate, std::int64_t u) {
            return in[RnnInput::biases][(d * params.biases() + gate) * units + u];
        };
        const auto dot = [&](const Numbers& state, std::int64_t gate, std::int64_t u) {
            const Shape& strides = tested.op.inputs[RnnInput::weights].strides;
            double sum = 0;
            for (std::int64_t k = 0; k < units; ++k)
                sum += state[k] * in[RnnInput::weights][d * strides[0] + u / rnn_tile * strides[1] + k * strides[2] +
                                                        gate * strides[3] + u % rnn_tile];
            return sum;
        };
        Numbers h = first_state(RnnInput::hidden), c = first_state(RnnInput::cells);
        for (std::int64_t step = 0; step < length; ++step) {
            const std::int64_t t = d == 0 && params.direction != RnnDirection::reverse ? step : length - 1 - step;
            const auto x = [&](std::int64_t gate, std::int64_t u) {
                return in[RnnInput::products][((t * walks + walk) * gates + gate) * units + u] + bias(gate, u);
            };
            const Numbers old = h;
            const auto whole = [&](std::int64_t gate, std::int64_t u) { return x(gate, u) + dot(old, gate, u); };
            Numbers reset = old;
            for (std::int64_t u = 0; params.cell == RnnCell::gru && u < units; ++u) reset[u] *= f(0, whole(1, u));
            for (std::int64_t u = 0; u < units; ++u) {
                if (params.cell == RnnCell::plain) {
                    h[u] = f(0, whole(0, u));
                } else if (params.cell == RnnCell::lstm) {
                    const auto peep = [&](std::int64_t gate) {
                        return params.has_peepholes ? in[RnnInput::peepholes][(d * 3 + gate) * units + u] * c[u] : 0;
                    };
                    const LstmGates& at = params.gate_places;
                    const double input = f(0, whole(at.input, u) + peep(0));
                    const double forget = params.couples_gates ? 1 - input : f(0, whole(at.forget, u) + peep(2));
                    c[u] = forget * c[u] + input * f(1, whole(at.candidate, u));
                    h[u] = f(0, whole(at.output, u) + peep(1)) * f(2, c[u]);
                } else {
                    const double past = params.cell == RnnCell::gru ? dot(reset, 2, u)
                                                                    : f(0, whole(1, u)) * (dot(old, 2, u) + bias(3, u));
                    h[u] = std::lerp(f(1, x(2, u) + past), old[u], f(0, whole(0, u)));
                }
            }
            for (const std::int64_t place : {t, steps}) std::ranges::copy(h, &output[(place * walks + walk) * units]);
            if (params.cell == RnnCell::lstm) std::ranges::copy(c, &output[((steps + 1) * walks + walk) * units]);
        }
    }
    return output;
}

Numbers dft_oracle(const check::Case& tested) {
    using Complex = std::complex<double>;
    const KernelDesc& op = tested.op;
    const auto read = [&](std::size_t input) {
        const Numbers parts = read_input(tested, input);
        const auto count = static_cast<std::size_t>(op.inputs[input].inner_size());
        std::vector<Complex> values;
        for (std::size_t i = 0; i < parts.size(); i += count)
            values.emplace_back(parts[i], count == 2 ? parts[i + 1] : 0);
        return values;
    };
    const auto signal = read(DftInput::signal), before = read(DftInput::before), after = read(DftInput::after);
    const std::int64_t length = op.inputs[DftInput::roots].sizes[0], given = op.inputs[0].inner_size(1),
                       used = std::ssize(before);
    const double turn = (op.dft().is_inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    Numbers output;
    for (std::int64_t row = 0; row < op.output.block_count(2); ++row) {
        const auto x = [&](std::int64_t n) { return n < given ? signal[row * given + n] : Complex(); };
        for (std::int64_t k = 0; k < std::ssize(after); ++k) {
            Complex sum;
            for (std::int64_t n = 0; n < used; ++n) {
                sum += (op.dft().mirrors && n > used - n ? std::conj(x(used - n)) : x(n)) * before[n] *
                       std::polar(1.0, turn * static_cast<double>(n * k % length));
            }
            output.push_back((sum * after[k]).real());
            if (op.output.inner_size() == 2) output.push_back((sum * after[k]).imag());
        }
    }
    return output;
}

Numbers random_bits_oracle(const check::Case& tested) {
    constexpr std::uint64_t word = 0xFFFFFFFF;
    const Numbers start = read_input(tested, 0);
    const auto bits = [&](std::size_t i) { return static_cast<std::uint64_t>(static_cast<std::int64_t>(start[i])); };
    Numbers output;
    for (std::uint64_t block = bits(1); std::ssize(output) < tested.op.output.count(); ++block) {
        // A round multiplies the low word of each half, and makes the other half of the product.
        std::uint64_t low = block, high = tested.op.random_bits().stream, key = bits(0);
        for (int round = 0; round < 10; ++round) {
            const std::uint64_t next_low = std::rotl((high & word) * 0xCD9E8D57, 32) ^ low >> 32 ^ (key & word);
            high = std::rotl((low & word) * 0xD2511F53, 32) ^ high >> 32 ^ key >> 32;
            low = next_low;
            key = ((key + 0x9E3779B9) & word) | ((key >> 32) + 0xBB67AE85) << 32;
        }
        for (const std::uint64_t value : {low & word, low >> 32, high & word, high >> 32})
            output.push_back(static_cast<double>(value));
    }
    return output;
}

Numbers ctc_loss_oracle(const check::Case& tested) {
    const Numbers logarithms = read_input(tested, 0), labels = read_input(tested, 1), counts = read_input(tested, 2);
    const Shape& sizes = tested.op.inputs[0].sizes;
    Numbers losses;
    for (std::int64_t row = 0; row < sizes[0]; ++row) {
        const auto whole = [&](std::int64_t i) { return static_cast<std::int64_t>(counts[3 * row + i]); };
        const std::int64_t frames = whole(0), count = whole(1), blank = whole(2);
        // The probability of the paths that have spelled so many labels, and end in this class.
        std::map<std::pair<std::int64_t, std::int64_t>, long double> paths = {{{0, blank}, 1}};
        for (std::int64_t frame = 0; frame < frames; ++frame) {
            for (const auto& [end, probability] : std::exchange(paths, {})) {
                const auto [spelled, last] = end;
                for (std::int64_t next = 0; next < sizes[2]; ++next) {
                    const bool is_silent = next == blank || (next == last && tested.op.ctc_loss().merges_repeats);
                    if (!is_silent && (spelled == count || labels[row * tested.op.inputs[1].inner_size() + spelled] !=
                                                               static_cast<double>(next)))
                        continue;
                    paths[{spelled + (is_silent ? 0 : 1), next}] +=
                        probability * std::exp(logarithms[(row * sizes[1] + frame) * sizes[2] + next]);
                }
            }
        }
        long double total = 0;
        for (const auto& [end, probability] : paths) total += end.first == count ? probability : 0;
        losses.push_back(static_cast<double>(-std::log(total)));
    }
    return losses;
}

}  // namespace keel::test
