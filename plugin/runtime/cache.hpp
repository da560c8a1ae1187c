// A KV cache on the device.
#pragma once

#include "backends/backend.hpp"
#include "graph/operation.hpp"
#include "keel/tensor.hpp"

namespace keel {

/// The memory is [position][row][K, then V][head][element]. No stride depends on the capacity, so a cache grows by
/// taking more of its buffer, and what an inference writes lies behind all that it held before.
struct CacheContents {
    ElementType type = ElementType::f32;
    std::int64_t heads = 0;
    std::int64_t key_size = 0;
    std::int64_t value_size = 0;
    std::int64_t rows = 0;  ///< at least `batch`
    std::int64_t batch = 0;
    std::int64_t length = 0;

    /// [batch, length] of i32: the row that holds each key, once beams have been reordered. The keys never move.
    TensorRef key_rows;

    /// Part 0 is K and part 1 is V.
    TensorView view(std::size_t part) const;
    std::size_t position_bytes() const;
    bool operator==(const CacheContents& other) const;
};

/// The table that follows from another. All the caches of a model have the same one, so it is made once.
class KeyRowsMaker {
public:
    const TensorRef& follow(const CacheContents& before, const Shape& beams, std::int64_t length);

private:
    CacheContents before_;
    Shape beams_;
    TensorRef made_;
};

class Cache {
public:
    Cache(Backend& backend, Queue& queue, ElementType type) : backend_(backend), queue_(queue), type_(type) {}

    /// Nothing after a reset.
    const std::optional<CacheContents>& contents() const { return contents_; }
    Buffer* buffer() const { return buffer_.get(); }

    CacheContents after(const CacheAddition& addition, KeyRowsMaker& tables) const;

    bool has_room_for(const CacheContents& next) const;
    /// Makes room for `next`. What the cache holds stays as it is, also where this fails.
    void reserve(const CacheContents& next);
    void commit(const CacheContents& next) { contents_ = next; }
    void reset() { contents_.reset(); }

    /// These take and give f32 of [batch, heads, length, size].
    Tensor read(std::size_t part);
    void write(const Tensor& keys, const Tensor& values);

private:
    bool holds_keys() const { return contents_ && contents_->length > 0; }
    bool must_widen(const CacheContents& next) const;
    std::unique_ptr<Buffer> allocate(const CacheContents& next) const;

    Backend& backend_;
    Queue& queue_;
    ElementType type_;
    std::optional<CacheContents> contents_;
    std::unique_ptr<Buffer> buffer_;
};

}  // namespace keel
