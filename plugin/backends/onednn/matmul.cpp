#include <fmt/core.h>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/packing.hpp"
#include "backends/onednn/primitives.hpp"
#include "base/elements.hpp"
#include "base/parallel.hpp"

namespace keel::onednn {
namespace {

constexpr int along_both_axes = 0b11;
constexpr int along_columns = 0b10;

dnnl::memory allocate(const Shape& sizes, Type type) {
    return {dnnl::memory::desc(sizes, type, Tag::ab), engine()};
}

template <typename T>
T* data_of(const dnnl::memory& memory) {
    return static_cast<T*>(memory.get_data_handle());
}

/// Axes that repeat a value become size 1, which oneDNN broadcasts.
TensorView without_repeats(TensorView view) {
    for (std::size_t axis = 0; axis + 2 < view.rank(); ++axis) {
        if (view.strides[axis] == 0) view.sizes[axis] = 1;
    }
    return view;
}

class Matmul {
public:
    Matmul(const KernelDesc& op, Mode mode) : op_(op), mode_(mode) {}

    WhyNot create() {
        const bool packed = op_.has_weights();
        const auto flat = [&](const TensorView& view) {
            return view.reshaped({view.block_count(1), view.inner_size()});
        };
        const auto left_view = packed ? flat(op_.inputs[0]) : op_.inputs[0];
        const auto left = left_view ? describe(*left_view) : std::nullopt;
        const auto right = packed ? dnnl::memory::desc({depth(), columns()}, weight_type(), Tag::any)
                                  : describe(without_repeats(op_.inputs[1]));
        if (!left || !right) return "an operand is not f32 with strides that oneDNN takes";
        left_ = mode_ == Mode::q8 ? dnnl::memory::desc({rows(), depth()}, Type::s8, Tag::ab) : *left;
        output_ = *describe(TensorView::dense(ElementType::f32, packed ? Shape{rows(), columns()} : op_.output.sizes));

        const dnnl::matmul::primitive_desc desc(engine(), left_, *right, output_, attributes(), true);
        if (!is_tuned(desc)) return "oneDNN has no tuned kernel for it on this CPU";
        right_ = desc.weights_desc();
        primitive_ = dnnl::matmul(desc);
        return std::nullopt;
    }

    void run(const cpu::Pointers& pointers) {
        Arguments arguments =
            op_.has_weights() ? weights(pointers.weights)
                              : Arguments{{DNNL_ARG_WEIGHTS, wrap(right_, pointers.inputs[1], op_.inputs[1].offset)}};
        if (mode_ == Mode::q8) {
            quantise_left(pointers, arguments);
        } else {
            arguments[DNNL_ARG_SRC] = wrap(left_, pointers.inputs[0], op_.inputs[0].offset);
        }
        const bool direct =
            op_.expression.terms.empty() && op_.output.type == ElementType::f32 && op_.output.is_dense();
        const dnnl::memory output =
            direct ? wrap(output_, pointers.output, op_.output.offset) : dnnl::memory(output_, engine());
        arguments[DNNL_ARG_DST] = output;
        execute(primitive_, arguments);
        if (!direct) cpu::write_output(op_, pointers, data_of<float>(output));
    }

private:
    std::int64_t rows() const { return op_.output.block_count(1); }
    std::int64_t columns() const { return op_.output.inner_size(); }
    std::int64_t depth() const { return op_.inputs[0].inner_size(); }
    std::int64_t weight_group() const { return op_.weights.group == 0 ? depth() : op_.weights.group; }
    bool keeps_codes() const { return mode_ != Mode::f32 && mode_ != Mode::expanded; }
    bool has_zeros() const { return op_.weights.has_zero_points || op_.weights.shared_zero != signed_offset(); }

    /// Symmetric weights go to oneDNN as signed codes, which need no zero point.
    int signed_offset() const {
        const int middle = 1 << (bit_width(op_.weights.codes) - 1);
        return !op_.weights.has_zero_points && op_.weights.shared_zero == middle ? middle : 0;
    }

    Type weight_type() const {
        if (!keeps_codes()) return Type::f32;
        if (bit_width(op_.weights.codes) == 4) return signed_offset() != 0 ? Type::s4 : Type::u4;
        return signed_offset() != 0 ? Type::s8 : Type::u8;
    }

    dnnl::primitive_attr attributes() const {
        dnnl::primitive_attr attributes;
        if (!keeps_codes()) return attributes;
        const int mask = op_.weights.group == 0 ? along_columns : along_both_axes;
        const Shape groups = op_.weights.group == 0 ? Shape{} : Shape{op_.weights.group, 1};
        attributes.set_scales(DNNL_ARG_WEIGHTS, mask, groups, Type::f32);
        if (has_zeros()) attributes.set_zero_points(DNNL_ARG_WEIGHTS, mask, groups, Type::u8);
        if (mode_ == Mode::q8) {
            attributes.set_scales(DNNL_ARG_SRC, along_both_axes, {1, integer_arithmetic(op_).activation_group},
                                  Type::f32);
        } else {
            attributes.set_fpmath_mode(
                mode_ == Mode::decompressed_bf16 ? dnnl::fpmath_mode::bf16 : dnnl::fpmath_mode::strict, true);
        }
        return attributes;
    }

    void quantise_left(const cpu::Pointers& pointers, Arguments& arguments) const {
        const int group = integer_arithmetic(op_).activation_group;
        const std::int64_t groups = depth() / group;
        const dnnl::memory codes = arguments[DNNL_ARG_SRC] = dnnl::memory(left_, engine());
        const dnnl::memory scales = arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC] =
            allocate({rows(), groups}, Type::f32);
        parallel_for(rows(), depth() * 8, [&](std::int64_t begin, std::int64_t end) {
            std::vector<float> values(depth());
            for (std::int64_t row = begin; row < end; ++row) {
                cpu::load_row(op_.inputs[0], pointers.inputs[0], row, values.data());
                for (std::int64_t i = 0; i < groups; ++i) {
                    data_of<float>(scales)[row * groups + i] =
                        cpu::quantise_group(std::span(values).subspan(i * group, group));
                }
                std::ranges::transform(values, data_of<std::int8_t>(codes) + row * depth(),
                                       [](float code) { return static_cast<std::int8_t>(code); });
            }
        });
    }

    void unpack_codes(const cpu::PackedWeights& packed, const dnnl::memory& plain, Arguments& arguments) const {
        auto* codes = data_of<std::uint8_t>(plain);
        std::fill_n(codes, plain.get_desc().get_size(), 0);
        const int bits = bit_width(op_.weights.codes);
        const auto flip = static_cast<std::uint32_t>(signed_offset());
        const dnnl::memory scales = arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] =
            allocate({depth() / weight_group(), columns()}, Type::f32);
        const dnnl::memory zeros = allocate({depth() / weight_group(), columns()}, Type::u8);
        if (has_zeros()) arguments[DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_WEIGHTS] = zeros;
        for (std::int64_t k = 0; k < depth(); ++k) {
            for (std::int64_t n = 0; n < columns(); ++n) {
                const std::int64_t bit = (k * columns() + n) * bits;
                codes[bit / 8] |= static_cast<std::uint8_t>((packed.code(n, k) ^ flip) << (bit % 8));
                if (k % weight_group() != 0) continue;
                data_of<float>(scales)[k / weight_group() * columns() + n] = packed.scale(n, k);
                data_of<std::uint8_t>(zeros)[k / weight_group() * columns() + n] =
                    static_cast<std::uint8_t>(packed.zero(n, k));
            }
        }
    }

    /// Reordered into oneDNN's own layout on first use.
    const Arguments& weights(const std::byte* data) {
        Arguments& arguments = weights_[data];
        if (!arguments.empty()) return arguments;
        const cpu::PackedWeights packed(op_.weights, data);
        const dnnl::memory plain = allocate({depth(), columns()}, weight_type());
        if (keeps_codes()) {
            unpack_codes(packed, plain, arguments);
        } else {
            for (std::int64_t n = 0; n < columns(); ++n) packed.decode_column(n, data_of<float>(plain) + n, columns());
        }
        arguments[DNNL_ARG_WEIGHTS] = reordered(plain, right_);
        return arguments;
    }

    KernelDesc op_;
    Mode mode_;
    dnnl::memory::desc left_;
    dnnl::memory::desc right_;
    dnnl::memory::desc output_;
    dnnl::matmul primitive_;
    std::map<const std::byte*, Arguments> weights_;
};

WhyNot why_not_mode(const KernelDesc& op, Mode mode) {
    if (op.matmul().normalises || op.results() != 1) return "oneDNN's matmul has no norm and no gate";
    const bool quantised = op.has_weights() && op.weights.is_quantised();
    if (mode == Mode::f32) return quantised ? WhyNot("the weights are quantised") : std::nullopt;
    if (!quantised) return "the weights are not quantised";
    if (mode == Mode::expanded) return std::nullopt;
    if (!is_integer(op.weights.codes)) return fmt::format("oneDNN does not decode {}", to_string(op.weights.codes));
    if (!op.weights.has_integer_codes() || op.weights.code_bits() < 4)
        return "oneDNN decodes only codes of 4 or 8 bits, with no codebook and with whole zero points";
    if (bit_width(op.weights.codes) == 4 && op.weights.columns % 2 != 0)
        return "oneDNN needs an even N for 4-bit codes";
    if (mode == Mode::decompressed_bf16 && op.promise.contract.src == Precision::f32)
        return "the contract's src is f32";
    if (mode != Mode::q8) return std::nullopt;
    if (auto reason = why_not_integer_sums(op)) return reason;
    if (op.weights.depth % integer_arithmetic(op).activation_group != 0)
        return "K is no multiple of the activations' group";
    if (bit_width(op.weights.codes) == 8 && !os::cpu_features().avx512_vnni)
        return "without VNNI, oneDNN's 8-bit products can saturate";
    return std::nullopt;
}

}  // namespace

Attempt try_matmul(const KernelDesc& op, Mode mode) {
    if (auto reason = why_not_mode(op, mode)) return {reason};
    auto matmul = std::make_shared<Matmul>(op, mode);
    if (auto reason = matmul->create()) return {reason};
    Attempt attempt{.body = [matmul](const cpu::Pointers& pointers) { matmul->run(pointers); }};
    if (mode == Mode::q8) attempt.arithmetic = integer_arithmetic(op);
    attempt.arithmetic.refinement = Refinement::none;
    if (mode == Mode::decompressed_bf16) attempt.arithmetic.types.src = Precision::bf16;
    return attempt;
}

}  // namespace keel::onednn
