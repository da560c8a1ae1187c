#include "ops/attention/cache_update.hpp"

#include <algorithm>
#include <limits>

#include "base/errors.hpp"
#include "base/limits.hpp"
#include "ops/steps.hpp"

namespace keel {
namespace {

constexpr std::size_t length_axis = 2;

TensorRef rows_of(const TensorRef& cache, std::int64_t first, std::int64_t count) {
    return cache.viewed(cache.view.sliced(length_axis, first, count));
}

/// The position of each sequence's first new token. It refuses places that the past and the present do not have.
Shape checked_starts(const Values& inputs, std::int64_t room) {
    const std::int64_t past = inputs[CacheUpdate::past_keys].shape()[length_axis];
    const std::int64_t added = inputs[CacheUpdate::keys].shape()[length_axis];
    const std::int64_t total = inputs[CacheUpdate::total_length].integer();
    Shape starts = inputs[CacheUpdate::lengths].integers();
    for (const std::int64_t length : starts) {
        if (length > total) refuse("a sequence has {} tokens, and the total length is {}", length, total);
    }
    const TensorRef& positions = inputs[CacheUpdate::positions].tensor;
    if (added > 0) starts = positions.viewed(positions.view.without_axis(1)).integers();
    for (const std::int64_t start : starts) {
        if (start > past) refuse("a sequence has {} earlier tokens, and the past holds {}", start, past);
        if (start + added > room) refuse("{} tokens after {} do not fit a cache of {}", added, start, room);
    }
    return starts;
}

}  // namespace

std::vector<Shape> TokenPlaces::output_shapes(const Values& inputs) const {
    const std::int64_t batch = inputs[0].shape()[0];
    return {{batch}, {batch}, {batch, inputs[0].shape()[length_axis]}};
}

void TokenPlaces::lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const {
    const std::int64_t batch = outputs[2].shape()[0];
    const std::int64_t tokens = outputs[2].shape()[1];
    limits::check_table_length(batch * tokens);
    const auto list = [&](std::size_t input) {
        Shape numbers = inputs[input].integers();
        if (std::ssize(numbers) != batch) refuse("it has {} lengths for a batch of {}", numbers.size(), batch);
        return numbers;
    };
    Shape lengths = list(1);
    const Shape stated = inputs.size() > 2 ? list(2) : Shape{};
    Shape starts;
    Shape positions;
    for (std::size_t sequence = 0; sequence < lengths.size(); ++sequence) {
        if (lengths[sequence] < 0 || lengths[sequence] >= std::numeric_limits<std::int32_t>::max())
            refuse("a sequence ends at position {}", lengths[sequence]);
        const std::int64_t most = std::min(tokens, ++lengths[sequence]);
        const std::int64_t added = stated.empty() ? most : stated[sequence];
        if (added < 0 || added > most) refuse("a sequence has {} new tokens, and can have {}", added, most);
        starts.push_back(lengths[sequence] - added);
        for (std::int64_t token = 0; token < tokens; ++token) positions.push_back(starts.back() + token);
    }
    std::size_t output = 0;
    for (const Shape* numbers : {&starts, &lengths, &positions}) {
        outputs[output].tensor = TensorRef::from_integers(ElementType::i64, outputs[output].shape(), *numbers);
        ++output;
    }
}

std::vector<Shape> CacheUpdate::output_shapes(const Values& inputs) const {
    const Shape& places = inputs[positions].shape();
    const Shape& held = inputs[past_keys].shape();
    const Shape& added = inputs[keys].shape();
    const std::int64_t total = inputs[total_length].has_data() ? inputs[total_length].integer() : dynamic_dim;
    if (inputs[total_length].has_data() && total < 0) refuse("the total length is {}", total);

    std::vector<Shape> shapes(4);
    for (std::size_t part = 0; part < 2; ++part) {
        const Shape& past = inputs[past_keys + part].shape();
        const Shape& fresh = inputs[keys + part].shape();
        // A layer that shares the cache of another adds nothing to it.
        const bool fits = past.size() == 4 && held.size() == 4 &&
                          shapes_agree(past, {fresh[0], fresh[1], held[length_axis], fresh[3]}) &&
                          shapes_agree(fresh, {places[0], added[1], added[length_axis], dynamic_dim}) &&
                          (fresh[length_axis] == 0 || common_size(fresh[length_axis], places[1]));
        if (!fits) {
            refuse("a past of shape {} and new {} of shape {} do not fit each other, or queries for {} tokens",
                   shape_text(past), part == 0 ? "keys" : "values", shape_text(fresh), shape_text(places));
        }
        shapes[part] = shapes[2 + part] = {*common_size(past[0], fresh[0]), fresh[1], total, fresh[3]};
        shapes[part][length_axis] =
            total == dynamic_dim || past[length_axis] == dynamic_dim ? dynamic_dim : std::max(total, past[length_axis]);
    }
    return shapes;
}

void CacheUpdate::lower(Lowering& lowering, const Values& inputs, Values& outputs) const {
    const std::int64_t past = inputs[past_keys].shape()[length_axis];
    const std::int64_t added = inputs[keys].shape()[length_axis];
    const std::int64_t room = outputs[0].shape()[length_axis];
    const Shape starts = checked_starts(inputs, room);
    const std::int64_t start = starts.empty() ? 0 : starts[0];
    const bool is_ragged = std::ranges::count(starts, start) != std::ssize(starts);

    for (std::size_t part = 0; part < 2; ++part) {
        TensorRef cache = inputs[past_keys + part].tensor;
        if (room != past || !lowering.may_overwrite(past_keys + part, part)) {
            cache = lowering.allocate(outputs[part].type, outputs[part].shape());
            lowering.copy(inputs[past_keys + part].tensor, rows_of(cache, 0, past));
            // The caller must not get what the buffer held before.
            const TensorRef rest = rows_of(cache, past, room - past);
            if (is_ragged || start + added < room) lowering.copy(filled(cache.view.type, rest.view.sizes, 0), rest);
        }
        outputs[part].tensor = cache;
        outputs[2 + part].tensor = rows_of(cache, 0, outputs[2 + part].shape()[length_axis]);
        if (added == 0) continue;

        RopeParams params = {.pairing = part == 0 ? pairing_ : Pairing::none};
        std::vector<TensorRef> tensors = {inputs[keys + part].tensor};
        const Shape rows = sizes_between(inputs[keys + part].shape(), 0, 3);
        for (std::size_t table = cos; params.pairing != Pairing::none && table <= sin; ++table)
            tensors.push_back(broadcast(inputs[table].tensor, joined({rows, {inputs[table].shape().back()}})));
        TensorView place = cache.view.sliced(length_axis, is_ragged ? 0 : start, added);
        if (is_ragged) {
            params.row_index = RowIndex::of_output;
            params.axis = {room, cache.view.strides[length_axis]};
            place.strides[length_axis] = 0;
            const TensorRef& indices = inputs[positions].tensor;
            tensors.push_back(
                broadcast(indices.viewed(indices.view.with_new_axis(2).with_new_axis(1)), joined({rows, {1}})));
        }
        lowering.emit({.params = params}, tensors, cache.viewed(place.with_new_axis(0)));
    }
}

}  // namespace keel
