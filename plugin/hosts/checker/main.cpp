// keel-checker FOLDER: checks one variant for `keel check`, in a process that may die of it.
#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "check/workers.hpp"

int main(int argc, char** argv) {
    return keel::run_main([&] {
        if (argc != 2) keel::refuse("this is a helper of `keel check`");
        keel::check::serve_job(argv[1]);
        return keel::exit_success;
    });
}
