// keel-reporter FOLDER [KEY=VALUE...]: does one job of `keel report`, in a process that a driver may crash.
#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "report/worker/session.hpp"

int main(int argc, char** argv) {
    return keel::run_main([&]() -> int {
        if (argc < 2) keel::refuse("this is a helper of `keel report`");
        keel::report::serve_report_job(argv[1], {argv + 2, argv + argc});
    });
}
