// The variables of one request.
#pragma once

#include "runtime/cache.hpp"
#include "runtime/executable.hpp"

namespace keel {

/// What an inference leaves behind.
struct StateChanges {
    std::vector<std::optional<TensorView>> variables;
    std::vector<std::optional<CacheContents>> caches;
};

/// An inference writes only where no variable lives, so one that fails leaves them all as they were.
class States {
public:
    States(const Executable& executable, Queue& queue);

    std::size_t count() const { return variables_.size(); }
    const std::string& name(std::size_t variable) const { return graph_.variables[variable].name; }

    /// A copy, in the type that the model declares.
    Tensor get(std::size_t variable);
    void set(std::size_t variable, const Tensor& tensor);
    void reset(std::size_t variable);
    void reset_all();

    /// Brings the values that were set to the device. K and V must agree by then.
    void settle();

    bool holds_value(std::size_t variable) const;
    /// Nothing after a reset.
    std::optional<TensorView> view(std::size_t variable) const;
    const Cache& cache(std::size_t index) const { return caches_[index]; }

    Buffer* held(std::size_t variable) const;
    Buffer* assigned(std::size_t variable) const { return variables_[variable].assigned.get(); }

    /// `before_growth` comes before each buffer that is replaced by a larger one.
    void reserve(const StateChanges& changes, const std::function<void()>& before_growth);
    void commit(const StateChanges& changes);

private:
    struct Slot {
        std::optional<std::size_t> cache;
        std::size_t part = 0;
        std::optional<TensorView> view;
        std::unique_ptr<Buffer> held;
        std::unique_ptr<Buffer> assigned;
        Tensor waiting;  ///< set by the user, and not yet on the device
    };

    const Value& declared(std::size_t variable) const { return graph_.values[graph_.variables[variable].value]; }
    Tensor stored(std::size_t variable);
    void settle_cache(std::size_t index);
    void reserve_assigned(Slot& slot, std::size_t bytes);

    const Graph& graph_;
    Backend& backend_;
    Queue& queue_;
    std::vector<Slot> variables_;
    std::vector<Cache> caches_;
};

}  // namespace keel
