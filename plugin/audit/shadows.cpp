#include "audit/shadows.hpp"

namespace keel::audit {

void ShadowQueue::add_shadow(ShadowedBuffer& buffer, std::size_t widening) {
    if (buffer.shadow) return;
    buffer.shadow = backend.allocate(buffer.size() * widening);
    buffer.widening = widening;
    if (widening == 1) inner->copy(*buffer.own, *buffer.shadow, buffer.size());
}

void ShadowQueue::write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) {
    ShadowedBuffer& pair = shadowed(buffer);
    pair.writer.reset();
    pair.nan_origin.reset();
    inner->write(*pair.own, offset, data, bytes);
    if (pair.shadow) inner->write(*pair.shadow, offset, data, bytes);
}

void ShadowQueue::fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) {
    const ShadowedBuffer& pair = shadowed(buffer);
    inner->fill(*pair.own, offset, value, bytes);
    if (pair.shadow) inner->fill(*pair.shadow, offset, value, bytes);
}

void ShadowQueue::read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) {
    const ShadowedBuffer& pair = shadowed(buffer);
    inner->read(*pair.own, offset, data, bytes);
    if (!reads) return;
    Read& beside = (*reads)[data] = {std::vector<std::byte>(bytes), pair.nan_origin};
    inner->read(pair.in_f32(), offset, beside.bytes.data(), bytes);
    inner->finish();
}

void ShadowQueue::copy(Buffer& from, Buffer& to, std::size_t bytes) {
    const ShadowedBuffer& source = shadowed(from);
    ShadowedBuffer& target = shadowed(to);
    inner->copy(*source.own, *target.own, bytes);
    add_shadow(target, source.widening);
    inner->copy(source.in_f32(), *target.shadow, bytes * source.widening);
    target.writer = source.writer;
    target.nan_origin = source.nan_origin;
}

}  // namespace keel::audit
