// `keel report`: all that can be learnt of a device within a deadline. docs/report.md gives the format.
#pragma once

#include <functional>
#include <map>

#include "base/json.hpp"
#include "base/os.hpp"

namespace keel::report {

struct Options {
    double deadline = 450;           ///< seconds for the whole report
    double patience = 60;            ///< seconds for one step of one variant
    std::vector<std::string> parts;  ///< empty means all
    std::string variant;             ///< any part of a name
    bool is_small = false;
};

struct Request {
    std::string release;
    std::string device;
    std::map<std::string, std::string> properties;
    os::Path folder;
    Options options;
    std::function<void(const std::string&)> progress;
};

/// Writes report.json and report.html after each job, and gives the last report. This process opens no driver.
Json write_report(const Request& request);

/// Adds what follows from the measurements: shares of the roofline, ratios, "faults", "winners" and "notes".
Json with_conclusions(Json report);

std::string page_of(const Json& report);

}  // namespace keel::report
