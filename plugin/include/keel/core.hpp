#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "keel/audit.hpp"
#include "keel/block_float.hpp"
#include "keel/compiled_model.hpp"
#include "keel/model.hpp"
#include "keel/tune.hpp"

namespace keel {

/// docs/api.md lists the names and their values.
using Properties = std::map<std::string, std::string>;

/// For the name of each node that Keel runs, the device.
using SupportedOpsMap = std::map<std::string, std::string>;

struct DeviceInfo {
    std::string id;  ///< "cl:0", "onednn" or "cpu"
    std::string name;
    std::string type;  ///< "gpu", "cpu" or "simulator"
    std::string platform;
    std::string driver;
    std::int64_t compute_units = 0;
    std::int64_t memory = 0;
    std::vector<std::string> capabilities;
    std::string why_unusable;  ///< empty where it is usable
};

/// Narrows a check. An empty field narrows nothing.
struct CheckFilter {
    std::string op;
    std::string variant;  ///< any part of a name
    Shape shape;          ///< M,N,K for matmuls, queries,keys,head for attention, else rows,length
};

struct CheckResult {
    std::string variant;
    std::string op;
    int passed = 0;
    std::vector<std::string> failures;  ///< each names its case
    std::string why_skipped;            ///< where the device or the contract allowed no case
};

using Progress = std::function<void(std::size_t done, std::size_t total, const std::string& current)>;

class KEEL_API Core {
public:
    Core();

    /// The usable devices, best first.
    std::vector<std::string> get_available_devices() const;

    /// All devices with their probed capabilities, and why any GPU of this machine is not among them.
    std::vector<DeviceInfo> describe_devices() const;
    std::vector<std::string> explain_missing_gpus() const;

    /// Defaults for all that this Core compiles.
    void set_property(const Properties& properties);

    /// Defaults for one device, which win over those for all.
    void set_property(const std::string& device, const Properties& properties);

    /// FULL_DEVICE_NAME, SUPPORTED_PROPERTIES (names between commas), or any property that set_property takes.
    std::string get_property(const std::string& device, const std::string& name) const;

    /// Here and in compile_model, a folder stands for its one model.
    std::shared_ptr<Model> read_model(const std::filesystem::path& xml,
                                      const std::filesystem::path& weights = {}) const;
    std::shared_ptr<Model> read_model(const ModelInMemory& model) const;

    /// The last two also take a model that read_model refuses for some of its nodes, and leave those out.
    SupportedOpsMap query_model(const std::shared_ptr<const Model>& model, const std::string& device = "auto",
                                const Properties& properties = {}) const;
    SupportedOpsMap query_model(const std::filesystem::path& file, const std::string& device = "auto",
                                const Properties& properties = {}) const;
    SupportedOpsMap query_model(const ModelInMemory& model, const std::string& device = "auto",
                                const Properties& properties = {}) const;

    CompiledModel compile_model(const std::shared_ptr<const Model>& model, const std::string& device = "auto",
                                const Properties& properties = {});
    CompiledModel compile_model(const std::filesystem::path& xml, const std::string& device = "auto",
                                const Properties& properties = {});

    CompiledModel compile_model(const std::shared_ptr<const Model>& model, const RemoteContext& context,
                                const Properties& properties = {});

    /// The context in which models are compiled for a device's name.
    RemoteContext get_default_context(const std::string& device);

    /// Retains an application's cl_context, which must hold the device. "auto" is the best that it holds.
    RemoteContext create_context(const std::string& device, _cl_context* context);

    /// Runs each variant that the device accepts against the fallback, hard cases included.
    std::vector<CheckResult> check(const std::string& device = "auto", const CheckFilter& filter = {},
                                   const Progress& progress = {});

    /// Times variants and tile sizes on an OpenCL device, and stores the winners for all that is compiled later.
    /// The shapes are those of each request's inputs, or with no request a standard set.
    TuneReport tune(const std::string& device = "auto", const std::vector<InferRequest>& requests = {},
                    double seconds = 300, const Progress& progress = {});

    /// Stores the winners of a report.json that `keel report` wrote on the same kind of device. It times nothing.
    TuneReport tune_from_report(const std::filesystem::path& report, const std::string& device = "auto");

    /// Runs the inputs, given by name, under the properties and beside f32. Then it looks for a repair of any fault.
    AuditReport audit(const std::shared_ptr<const Model>& model, const std::map<std::string, Tensor>& inputs,
                      const std::string& device = "auto", const Properties& properties = {},
                      const AuditOptions& options = {});

    /// Rounds f32 values to block floating point. Every device gives the same bits.
    BlockFloatResult bfp_quantize(const Tensor& tensor, const BlockFloatFormat& format = {},
                                  const std::string& device = "cpu");

private:
    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace keel
