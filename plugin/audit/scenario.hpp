// The inferences of an audit: one run, or a decoder's prompt and its greedy steps.
#pragma once

#include "runtime/request.hpp"

namespace keel::audit {

class Scenario {
public:
    /// Beside token ids, it makes the mask, positions, token types and beams that are missing.
    Scenario(const Graph& graph, std::vector<Tensor> inputs, int steps);

    /// `infer` gives the outputs for one step's inputs. Step 0 is the prompt.
    using Infer = std::function<std::vector<Tensor>(int step, const std::vector<Tensor>& inputs)>;
    void play(const Infer& infer) const;

    /// Whether the rows of an output are scores for a softmax: by its name, its use, or a vocabulary's length.
    bool gives_logits(std::size_t output, const Shape& shape) const;

private:
    Tensor integers(std::size_t input, const Shape& shape, const std::function<std::int64_t(std::int64_t)>& at) const;
    void complete_prompt();
    void advance(std::vector<Tensor>& inputs, const Tensor& logits) const;

    const Graph& graph_;
    std::vector<Tensor> prompt_;
    int steps_;
    std::optional<std::size_t> ids_;
    std::optional<std::size_t> mask_;
    std::optional<std::size_t> positions_;
    std::optional<std::size_t> types_;
    std::optional<std::size_t> beams_;
    std::size_t logits_ = 0;
};

}  // namespace keel::audit
