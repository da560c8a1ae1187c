#include "passes/filters.hpp"

#include <algorithm>
#include <ranges>

#include "base/elements.hpp"
#include "passes/chains.hpp"

namespace keel {
namespace {

/// A copy keeps the element type, so that narrow weights stay narrow.
std::optional<TensorRef> reshaped(const TensorRef& tensor, const Shape& shape) {
    const TensorView& view = tensor.view;
    if (const auto same_place = view.reshaped(shape)) return tensor.viewed(*same_place);
    if (bit_width(view.type) < 8) return std::nullopt;
    const auto width = static_cast<std::int64_t>(bytes_for(view.type, 1));
    TensorRef copy = TensorRef::on_host(view.type, shape);
    for (std::int64_t i = 0, count = view.count(); i < count; ++i)
        std::copy_n(tensor.storage->host + view.block_offset(i, 0) * width, width, copy.writable() + i * width);
    return copy;
}

}  // namespace

std::optional<TensorRef> as_filter_matrix(const Graph& graph, const Convolution& convolution,
                                          const std::vector<ValueId>& views, TensorRef tensor) {
    for (const ValueId result : std::views::reverse(views)) {
        const auto view = follow_view(graph, result, tensor.view);
        const auto next = view ? tensor.viewed(*view) : reshaped(tensor, graph.values[result].shape());
        if (!next) return std::nullopt;
        tensor = *next;
    }
    tensor.view = convolution.by_column(tensor.view);
    const std::int64_t columns = tensor.view.sizes[0] * tensor.view.sizes[1];
    const std::int64_t channels = tensor.view.inner_size();
    const std::int64_t taps = tensor.view.count() / columns / channels;
    return reshaped(tensor,
                    taps == 1 || channels == 1 ? Shape{columns, taps * channels} : Shape{columns, taps, channels});
}

}  // namespace keel
