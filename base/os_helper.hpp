// A helper process that stays, and answers one request after another.
#pragma once

#include <functional>

#include "base/os.hpp"

namespace keel::os {

using Request = std::vector<std::string>;

/// The process ends with this, or with the one that started it. A terminal's signals do not reach it.
class Helper {
public:
    Helper(const Path& program, const std::vector<std::string>& arguments);
    ~Helper();
    Helper(const Helper&) = delete;
    Helper& operator=(const Helper&) = delete;

    /// Nothing where it did not start, has died, or took too long. It is then of no more use.
    std::optional<std::string> ask(const Request& request, int seconds) const;

    /// For good: only root can raise a priority again.
    void lower_priority() const;

private:
    int socket_ = -1;
    int process_ = 0;
};

/// The helper's side. It returns where `answer` gives nothing, and when the other side has gone.
void serve(const std::function<std::optional<std::string>(const Request&)>& answer);

/// The shared libraries in this process.
std::vector<Path> loaded_libraries();

}  // namespace keel::os
