#pragma once

#include <functional>
#include <future>
#include <string>

namespace keel::ocl {

/// Lives around a wait for the compiler. Once such waits have gone on for two seconds, one after another, a line on the
/// terminal says what for.
class ShownWait {
public:
    ShownWait(bool is_wanted, std::function<std::string()> describe);
    ~ShownWait();

private:
    std::promise<void> end_;
    std::future<void> drawing_;
};

}  // namespace keel::ocl
