// keel-checker FOLDER [KERNEL-DIR]: checks one variant for `keel check`, in a process that a driver may crash.
#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "check/workers.hpp"

int main(int argc, char** argv) {
    return keel::run_main([&]() -> int {
        if (argc != 2 && argc != 3) keel::refuse("this is a helper of `keel check`");
        keel::check::serve_check_job(argv[1], argc == 3 ? std::optional(argv[2]) : std::nullopt);
    });
}
