#include "runtime/cache.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cpu/cache_rows.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "runtime/no_memory.hpp"

namespace keel {
namespace {

constexpr std::int64_t capacity_step = 256;

std::int64_t part_length(const CacheContents& contents, std::int64_t size) {
    return contents.heads * stored_row_length(contents.type, size);
}

std::int64_t row_length(const CacheContents& contents) {
    return part_length(contents, contents.key_size) + part_length(contents, contents.value_size);
}

std::size_t bytes_of(const CacheContents& contents, std::int64_t positions) {
    return bytes_for(contents.type, element_count({positions, contents.rows, row_length(contents)}));
}

std::int64_t row_of(const CacheContents& contents, std::int64_t batch, std::int64_t position) {
    if (!contents.key_rows.storage) return batch;
    return load_integer(ElementType::i32, contents.key_rows.storage->host, batch * contents.length + position);
}

}  // namespace

TensorView CacheContents::view(std::size_t part) const {
    const std::int64_t size = part == 0 ? key_size : value_size;
    return {type,
            {batch, heads, length, size},
            {row_length(*this), stored_row_length(type, size), rows * row_length(*this), 1},
            part == 0 ? 0 : part_length(*this, key_size)};
}

std::size_t CacheContents::position_bytes() const {
    return bytes_of(*this, 1);
}

bool CacheContents::operator==(const CacheContents& other) const {
    const auto fields = [](const CacheContents& of) {
        return std::tie(of.type, of.heads, of.key_size, of.value_size, of.rows, of.batch, of.length,
                        of.key_rows.storage);
    };
    return fields(*this) == fields(other);
}

const TensorRef& KeyRowsMaker::follow(const CacheContents& before, const Shape& beams, std::int64_t length) {
    const Shape shape = {std::ssize(beams), length};
    if (made_.view.sizes == shape && beams_ == beams && before_.length == before.length &&
        before_.key_rows.storage == before.key_rows.storage)
        return made_;
    before_ = before;
    beams_ = beams;
    made_ = TensorRef::on_host(ElementType::i32, shape);
    for (std::int64_t batch = 0; batch < shape[0]; ++batch) {
        for (std::int64_t position = 0; position < length; ++position) {
            store_integer(ElementType::i32, made_.writable(), batch * length + position,
                          position < before.length ? row_of(before, beams[batch], position) : batch);
        }
    }
    return made_;
}

CacheContents Cache::after(const CacheAddition& addition, KeyRowsMaker& tables) const {
    const std::int64_t batch = addition.keys[0];
    const CacheContents before = contents_.value_or(
        CacheContents{.rows = addition.past[0], .batch = addition.past[0], .length = addition.past[2]});
    CacheContents next{
        type_, addition.keys[1], addition.keys[3], addition.values[3], batch, batch, before.length + addition.keys[2]};
    if (before.length == 0) return next;

    next.rows = std::max(before.rows, batch);
    Shape in_order(batch);
    std::iota(in_order.begin(), in_order.end(), 0);
    Shape beams = addition.beams.value_or(in_order);
    for (std::int64_t& beam : beams) {
        if (beam < -before.batch || beam >= before.batch)
            refuse("beam_idx holds {}, and the KV cache has a batch of {}", beam, before.batch);
        if (beam < 0) beam += before.batch;
    }
    if (before.key_rows.storage || beams != in_order) next.key_rows = tables.follow(before, beams, next.length);
    return next;
}

std::unique_ptr<Buffer> Cache::allocate(const CacheContents& next) const {
    const auto allocate_positions = [&](std::int64_t positions) {
        std::unique_ptr<Buffer> buffer = backend_.allocate(bytes_of(next, positions));
        // A GPU's driver may look for the memory only when it is first used.
        static constexpr std::byte zero{};
        queue_.write(*buffer, 0, &zero, std::min<std::size_t>(1, buffer->size()));
        queue_.finish();
        return buffer;
    };
    try {
        return allocate_positions(round_up(next.length + next.length / 4, capacity_step));
    } catch (const Error&) {
        return on_no_memory([&] { return fmt::format("there is no room for a context of {} tokens", next.length); },
                            [&] { return allocate_positions(next.length); });
    }
}

bool Cache::must_widen(const CacheContents& next) const {
    return holds_keys() && contents_->rows != next.rows;
}

bool Cache::has_room_for(const CacheContents& next) const {
    return buffer_ && !must_widen(next) && buffer_->size() >= bytes_of(next, next.length);
}

void Cache::reserve(const CacheContents& next) {
    if (has_room_for(next)) return;

    const bool widens = must_widen(next);
    std::unique_ptr<Buffer> larger = allocate(next);
    if (widens) {
        const std::shared_ptr<std::byte> from = queue_.map(*buffer_, Access::read);
        const std::shared_ptr<std::byte> to = queue_.map(*larger, Access::overwrite);
        for (std::int64_t position = 0; position < contents_->length; ++position)
            std::copy_n(from.get() + bytes_of(*contents_, position), contents_->position_bytes(),
                        to.get() + bytes_of(next, position));
    } else if (holds_keys()) {
        queue_.copy(*buffer_, *larger, bytes_of(*contents_, contents_->length));
    }
    queue_.finish();
    buffer_ = std::move(larger);
    if (widens) contents_->rows = next.rows;
}

Tensor Cache::read(std::size_t part) {
    TensorView view = contents_->view(part);
    Tensor tensor(ElementType::f32, view.sizes);
    if (tensor.get_size() == 0) return tensor;
    std::shared_ptr<std::byte> data = queue_.map(*buffer_, Access::read);
    const std::int64_t batch_rows = contents_->heads * contents_->length;
    const std::int64_t size = view.inner_size();
    view.sizes[0] = contents_->rows;
    for (std::int64_t row = 0; row < contents_->batch * batch_rows; ++row) {
        const std::int64_t stored =
            row_of(*contents_, row / batch_rows, row % contents_->length) * batch_rows + row % batch_rows;
        cpu::load_cache_row(view, data.get(), stored,
                            {tensor.data<float>() + row * size, static_cast<std::size_t>(size)});
    }
    data.reset();
    queue_.finish();
    return tensor;
}

void Cache::write(const Tensor& keys, const Tensor& values) {
    const Shape& shape = keys.get_shape();
    const CacheContents next{type_, shape[1], shape[3], values.get_shape()[3], shape[0], shape[0], shape[2]};
    if (!buffer_ || buffer_->size() < bytes_of(next, next.length)) buffer_ = allocate(next);
    std::shared_ptr<std::byte> data = queue_.map(*buffer_, Access::overwrite);
    for (std::size_t part = 0; part < 2; ++part) {
        const TensorView view = next.view(part);
        const float* source = (part == 0 ? keys : values).data<float>();
        std::vector<float> elements(view.inner_size());
        for (std::int64_t row = 0; row < view.block_count(1); ++row) {
            std::copy_n(source + row * view.inner_size(), elements.size(), elements.begin());
            cpu::store_cache_row(view, data.get(), row, elements);
        }
    }
    data.reset();
    queue_.finish();
    contents_ = next;
}

}  // namespace keel
