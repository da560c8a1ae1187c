// Fourier transforms, whole and in frames. A complex tensor has a last axis of 2, for its real and imaginary parts.
#pragma once

#include "graph/operation.hpp"

namespace keel {

struct DftAttributes {
    bool is_inverse = false;

    /// Whether the spectrum has only the bins up to the middle of the last axis that is named, and the signal is real.
    bool is_one_sided = false;

    /// Whether a real tensor has a last axis of 1, and a negative axis counts that of the parts.
    bool always_has_parts = false;
};

/// The inputs are the data, the axes, and optionally the length of each, to which the data is cut or padded. A length
/// of -1 is the data's own. The inverse divides by the lengths.
class Dft : public Operation {
public:
    explicit Dft(const DftAttributes& attributes) : attributes_(attributes) {}

    bool reads_on_host(std::size_t input) const override { return input > 0; }
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    struct Axis {
        std::size_t place = 0;
        std::int64_t length = 0;
        std::int64_t results = 0;
    };

    bool takes_real() const { return attributes_.is_one_sided && !attributes_.is_inverse; }
    bool gives_real() const { return attributes_.is_one_sided && attributes_.is_inverse; }
    Shape signal_sizes(const Value& data) const;
    std::vector<Axis> axes_of(const Values& inputs) const;

    DftAttributes attributes_;
};

struct StftAttributes {
    bool is_one_sided = true;
    bool has_parts = false;   ///< whether the signal has a last axis of 1 or 2
    bool pads_window = true;  ///< whether a window may be shorter than a frame, in whose middle it then lies
    bool bins_first = false;
};

/// The inputs are the signal [..., L], the window, and a frame's size and step. It gives [..., frames, bins, 2].
class Stft : public Operation {
public:
    explicit Stft(const StftAttributes& attributes) : attributes_(attributes) {}

    bool reads_on_host(std::size_t input) const override { return input > 1; }
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    StftAttributes attributes_;
};

/// The inputs are one-sided spectra [..., bins, frames, 2], the window, a frame's size and step, and optionally the
/// length of the signal. The frames are added up, and divided by the sum of the squared windows where that is not 0.
class InverseStft : public Operation {
public:
    /// With `is_centred`, the signal starts in the middle of the first frame. With `is_normalised`, the spectra were
    /// divided by the root of the frame's size.
    InverseStft(bool is_centred, bool is_normalised) : is_centred_(is_centred), is_normalised_(is_normalised) {}

    bool reads_on_host(std::size_t input) const override { return input > 1; }
    bool rounds_output() const override { return false; }
    std::vector<Shape> output_shapes(const Values& inputs) const override;
    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override;

private:
    bool is_centred_;
    bool is_normalised_;
};

}  // namespace keel
