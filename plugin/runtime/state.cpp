#include "runtime/state.hpp"

#include <algorithm>

#include "backends/cpu/fallback.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "ops/state/state.hpp"

namespace keel {
namespace {

constexpr std::size_t length_axis = 2;

Tensor copy_as(ElementType type, const Tensor& tensor) {
    Tensor copy(type, tensor.get_shape());
    const Shape flat = {static_cast<std::int64_t>(tensor.get_size())};
    cpu::run(
        {.params = CopyParams{},
         .inputs = {TensorView::dense(tensor.get_element_type(), flat)},
         .output = TensorView::dense(type, flat),
         .expression = Expression::identity(tensor.get_element_type())},
        {}, {.inputs = {static_cast<const std::byte*>(tensor.data())}, .output = static_cast<std::byte*>(copy.data())});
    return copy;
}

bool fits(const Shape& shape, const std::optional<Shape>& declared) {
    return !declared || std::ranges::equal(shape, *declared, [](std::int64_t size, std::int64_t wanted) {
        return common_size(size, wanted).has_value();
    });
}

}  // namespace

States::States(const Executable& executable, Queue& queue)
    : graph_(executable.graph), backend_(*executable.backend), queue_(queue), variables_(graph_.variables.size()) {
    for (const KvCache& cache : graph_.caches) {
        variables_[cache.keys].cache = variables_[cache.values].cache = caches_.size();
        variables_[cache.values].part = 1;
        caches_.emplace_back(backend_, queue_, cache.type);
    }
}

bool States::holds_value(std::size_t variable) const {
    const Slot& slot = variables_[variable];
    return slot.cache ? caches_[*slot.cache].contents().has_value() : slot.view.has_value();
}

std::optional<TensorView> States::view(std::size_t variable) const {
    const Slot& slot = variables_[variable];
    if (!slot.cache) return slot.view;
    const auto& contents = caches_[*slot.cache].contents();
    return contents ? std::optional(contents->view(slot.part)) : std::nullopt;
}

Buffer* States::held(std::size_t variable) const {
    const Slot& slot = variables_[variable];
    return slot.cache ? caches_[*slot.cache].buffer() : slot.held.get();
}

Tensor States::stored(std::size_t variable) {
    Slot& slot = variables_[variable];
    if (slot.waiting) return slot.waiting;
    const std::optional<TensorView> known = view(variable);
    if (known && slot.cache) return caches_[*slot.cache].read(slot.part);
    Tensor tensor(storage_type(declared(variable).type),
                  known ? known->sizes : empty_shape(declared(variable).known_shape));
    std::fill_n(static_cast<std::byte*>(tensor.data()), tensor.get_byte_size(), std::byte{0});
    if (known) queue_.read(*slot.held, 0, tensor.data(), tensor.get_byte_size());
    queue_.finish();
    return tensor;
}

Tensor States::get(std::size_t variable) {
    return copy_as(declared(variable).type, stored(variable));
}

void States::set(std::size_t variable, const Tensor& tensor) {
    const Value& wanted = declared(variable);
    if (!tensor || tensor.get_element_type() != wanted.type || !fits(tensor.get_shape(), wanted.known_shape)) {
        refuse("{}: variable '{}' is {} {}, and cannot take {} {}", graph_.path, name(variable), to_string(wanted.type),
               wanted.known_shape ? shape_text(*wanted.known_shape) : "of any shape",
               to_string(tensor.get_element_type()), shape_text(tensor.get_shape()));
    }
    variables_[variable].waiting = copy_as(storage_type(wanted.type), tensor);
}

void States::reset(std::size_t variable) {
    Slot& slot = variables_[variable];
    if (slot.cache && caches_[*slot.cache].contents()) {
        // The other half of the cache keeps its value, until it is reset too.
        const KvCache& pair = graph_.caches[*slot.cache];
        const std::size_t other = slot.part == 0 ? pair.values : pair.keys;
        variables_[other].waiting = stored(other);
        caches_[*slot.cache].reset();
    }
    slot.view.reset();
    slot.waiting = {};
}

void States::reset_all() {
    for (Cache& cache : caches_) cache.reset();
    for (std::size_t variable = 0; variable < count(); ++variable) reset(variable);
}

void States::settle_cache(std::size_t index) {
    const KvCache& pair = graph_.caches[index];
    if (!variables_[pair.keys].waiting && !variables_[pair.values].waiting) return;
    const Tensor keys = stored(pair.keys);
    const Tensor values = stored(pair.values);
    if (!std::equal(keys.get_shape().begin(), keys.get_shape().begin() + length_axis + 1, values.get_shape().begin())) {
        refuse("variables '{}' and '{}' are K and V of one cache, and have shapes {} and {}", name(pair.keys),
               name(pair.values), shape_text(keys.get_shape()), shape_text(values.get_shape()));
    }
    // A write that fails spoils both halves, so both wait for the next.
    variables_[pair.keys].waiting = keys;
    variables_[pair.values].waiting = values;
    caches_[index].write(keys, values);
    variables_[pair.keys].waiting = variables_[pair.values].waiting = {};
}

void States::settle() {
    for (std::size_t index = 0; index < caches_.size(); ++index) settle_cache(index);
    for (Slot& slot : variables_) {
        if (!slot.waiting) continue;
        reserve_assigned(slot, slot.waiting.get_byte_size());
        queue_.write(*slot.assigned, 0, slot.waiting.data(), slot.waiting.get_byte_size());
        queue_.finish();
        std::swap(slot.held, slot.assigned);
        slot.view = TensorView::dense(slot.waiting.get_element_type(), slot.waiting.get_shape());
        slot.waiting = {};
    }
}

void States::reserve_assigned(Slot& slot, std::size_t bytes) {
    if (!slot.assigned || slot.assigned->size() < bytes) slot.assigned = backend_.allocate(with_headroom(bytes));
}

void States::reserve(const StateChanges& changes, const std::function<void()>& before_growth) {
    for (std::size_t variable = 0; variable < count(); ++variable) {
        const auto& next = changes.variables[variable];
        if (!next) continue;
        if (!fits(next->sizes, declared(variable).known_shape))
            refuse("variable '{}' has shape {}, and is assigned {}", name(variable),
                   shape_text(declared(variable).shape()), shape_text(next->sizes));
        const std::size_t bytes = bytes_for(next->type, next->count());
        if (const Buffer* buffer = assigned(variable); buffer != nullptr && buffer->size() < bytes) before_growth();
        reserve_assigned(variables_[variable], bytes);
    }
    for (std::size_t index = 0; index < caches_.size(); ++index) {
        const std::optional<CacheContents>& next = changes.caches[index];
        if (!next || caches_[index].has_room_for(*next)) continue;
        before_growth();
        caches_[index].reserve(*next);
    }
}

void States::commit(const StateChanges& changes) {
    for (std::size_t variable = 0; variable < count(); ++variable) {
        if (!changes.variables[variable]) continue;
        std::swap(variables_[variable].held, variables_[variable].assigned);
        variables_[variable].view = changes.variables[variable];
    }
    for (std::size_t index = 0; index < caches_.size(); ++index) {
        if (changes.caches[index]) caches_[index].commit(*changes.caches[index]);
    }
}

}  // namespace keel
