#pragma once

#include <optional>
#include <string>
#include <vector>

#include "keel/keel.hpp"
#include "report/report.hpp"

namespace keel::cli {

struct Options {
    std::string device = "auto";
    std::vector<std::string> properties;  ///< KEY=VALUE
    std::string plan;
    bool json = false;

    std::string model;
    std::vector<std::string> inputs;  ///< NAME=FILE.npy
    std::vector<std::string> shapes;  ///< NAME=1,128
    std::string output_folder;
    std::string source_of;
    std::string as_gpu;
    bool show_rejected = false;
    int runs = 0;
    AuditOptions audit;
    double budget = 300;
    std::optional<std::string> winners_from;
    report::Options report;

    std::string op;
    std::string variant;
    std::string shape;

    std::string host;  ///< openvino or llama
    std::string host_source;
};

/// Each gives the exit status.
int list_devices(const Options& options);
int run_model(const Options& options);
int explain_model(const Options& options);
int bench_model(const Options& options);
int build_programs(const Options& options);
int check_device(const Options& options);
int audit_model(const Options& options);
int tune_device(const Options& options);
int report_device(const Options& options);
int build_host(const Options& options);

/// A Core with the properties of --set and --plan, which win over `defaults`.
Core configured_core(const Options& options, const Properties& defaults = {});

}  // namespace keel::cli
