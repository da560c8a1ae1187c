#include "hosts/onnxruntime/provider.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

namespace keel::ort {
namespace {

Provider& self(OrtEp* provider) {
    return *static_cast<Provider*>(provider);
}

/// For a callback that has nothing to do.
template <typename... Arguments>
OrtStatus* ORT_API_CALL succeed(Arguments... /*ignored*/) noexcept {
    return nullptr;
}

}  // namespace

Settings read_options(const Host& host, const OrtSessionOptions* options, const std::string& device_id) {
    const Owned<OrtKeyValuePairs> entries(host.get<OrtKeyValuePairs*>(host.api.GetSessionOptionsConfigEntries, options),
                                          host.api.ReleaseKeyValuePairs);
    const char* const* keys = nullptr;
    const char* const* values = nullptr;
    std::size_t count = 0;
    host.api.GetKeyValuePairs(entries.get(), &keys, &values, &count);

    const std::string prefix = lower_case(fmt::format("ep.{}.", provider_name));
    std::map<std::string, std::string> given;
    for (std::size_t i = 0; i < count; ++i) {
        const std::string key = lower_case(keys[i]);
        if (key.starts_with(prefix)) given[key.substr(prefix.size())] = values[i];
        if (key == "ep.context_enable" && std::string_view(values[i]) == "1")
            refuse("ep.context_enable: Keel writes no EPContext model. It keeps compiled programs in CACHE_DIR");
    }
    // Python picks a device by this option where a provider is asked for by name, and then passes it on.
    if (const auto wanted = given.extract("device_id"); wanted && wanted.mapped() != device_id)
        refuse("device_id is {}, and the session's device has {}", wanted.mapped(), device_id);
    Settings settings = read_settings(merge_properties(properties_from_environment(), given));
    if (settings.audits) refuse("KEEL_AUDIT does not apply in ONNX Runtime: run `keel audit` on the model's file");
    return settings;
}

Provider::Provider(const Host& host, const OrtLogger* logger, Settings settings, std::shared_ptr<Backend> backend,
                   DeviceMemory* memory)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      host_(host),
      logger_(logger),
      session_{host, HostSettings(std::move(settings)), std::move(backend), memory} {
    if (memory != nullptr) memory->use(session_.backend);

    GetName = [](const OrtEp*) noexcept { return provider_name; };
    GetCapability = [](OrtEp* own, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
        return self(own).host_.status_of([&] { self(own).claim(graph, support); });
    };
    Compile = [](OrtEp* own, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                 OrtNodeComputeInfo** programs, OrtNode**) noexcept {
        Provider& provider = self(own);
        return provider.host_.status_of([&] {
            provider.check_plan();
            for (std::size_t i = 0; i < count; ++i)
                programs[i] = std::make_unique<Program>(provider.session_, graphs[i], fused[i], provider.region_inputs_)
                                  .release();
            provider.has_compiled_ = true;
        });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** programs, std::size_t count) noexcept {
        for (std::size_t i = 0; i < count; ++i) delete static_cast<Program*>(programs[i]);
    };
    GetCompiledModelCompatibilityInfo = [](OrtEp*, const OrtGraph*) noexcept { return ""; };
    GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
        *layout = OrtEpDataLayout_NCHW;
        return nullptr;
    };
    IsConcurrentRunSupported = [](OrtEp*, bool* is_supported) noexcept -> OrtStatus* {
        *is_supported = true;
        return nullptr;
    };
    OnRunStart = succeed;
    OnRunEnd = succeed;
    // The host gives a session's dynamic options to all of its providers, and Keel has none.
    SetDynamicOptions = succeed;
}

Provider::~Provider() {
    if (has_compiled_) session_.chosen.report_unused_names();
    session_.times.print("the steps of Keel's regions");
    if (session_.memory != nullptr) session_.memory->drop_idle_buffers();
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    const OrtApi& api = host_.api;
    const auto* parent = host_.get<const OrtNode*>(api.Graph_GetParentNode, graph);
    is_main_graph_ = parent == nullptr;
    const std::vector<const OrtNode*> nodes = nodes_of(host_, graph);
    if (nodes.empty() || (parent != nullptr && is_likely_taken_whole(read_nodes(host_, graph, {parent})))) return;

    const HostModel model = read_nodes(host_, graph, nodes);
    for (const onnx::NodeProto* node : all_nodes(model.proto.graph)) node_names_.insert(name_of(*node));
    NodeNumbers taken;
    for (std::size_t id = 0; id < nodes.size(); ++id) {
        const auto* owner = host_.get<const char*>(api.Node_GetEpName, nodes[id]);
        if (owner != nullptr && *owner != '\0') taken.push_back(id);
    }
    const Names outputs =
        names_of(host_, host_.list<OrtValueInfo>(graph, api.Graph_GetNumOutputs, api.Graph_GetOutputs));
    Partition parts = partition(model, outputs, taken, !is_main_graph_);
    report(model.proto.graph, parts, taken);

    // Keel keeps its own copy of the weights, so the host may free its one.
    const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION, .drop_constant_initializers = true};
    for (const NodeNumbers& region : parts.regions) {
        std::vector<const OrtNode*> members;
        for (const std::size_t id : region) members.push_back(nodes[id]);
        host_.check(host_.ep.EpGraphSupportInfo_AddNodesToFuse(support, members.data(), members.size(), &options));
    }
    region_inputs_ = std::move(parts.inputs);
}

/// The host offers a graph again after it has expanded a function in it, so each node is logged once.
void Provider::report(const onnx::GraphProto& graph, const Partition& parts, const NodeNumbers& taken) {
    Json left = Json::array();
    Names news;
    for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
        if (parts.reasons[id].empty() || std::ranges::binary_search(taken, id)) continue;
        const onnx::NodeProto& node = graph.nodes[id];
        const std::string prefix = describe(Node{.name = name_of(node), .type = node.op_type}) + ": ";
        const std::string reason = parts.reasons[id].substr(parts.reasons[id].starts_with(prefix) ? prefix.size() : 0);
        left.push_back({{"node", name_of(node)}, {"op", onnx::full_type(node)}, {"reason", reason}});
        std::string line = prefix + reason;
        if (logged_.insert(line).second) news.push_back(std::move(line));
    }
    for (const std::string& line : news) host_.log(logger_, ORT_LOGGING_LEVEL_INFO, "Keel leaves " + line);
    if (!news.empty()) {
        host_.log(logger_, ORT_LOGGING_LEVEL_WARNING,
                  fmt::format("Keel leaves {} of {} nodes to ONNX Runtime. The first is {}", left.size(),
                              graph.nodes.size(), news[0]));
    }

    const std::optional<os::Path>& folder = session_.chosen.settings.explain_directory;
    if (!folder) return;
    Json regions = Json::array();
    for (const NodeNumbers& region : parts.regions) {
        Names names;
        for (const std::size_t id : region) names.push_back(name_of(graph.nodes[id]));
        regions.push_back({{"nodes", names}});
    }
    // For the process, in which several sessions may share a folder.
    static std::atomic<int> written = 0;
    os::write_file(*folder / fmt::format("regions-{}.json", written++),
                   {json_text({{"regions", regions}, {"left", left}}), "\n"});
}

/// It is done here since the host only logs an error of `claim`, and then runs the model without Keel.
void Provider::check_plan() const {
    if (!is_main_graph_) return;
    for (const auto& entry : session_.chosen.plan) {
        if (node_names_.contains(entry.first)) continue;
        refuse(
            "KEEL_PLAN: node '{}': the model has no node of this name. If ONNX Runtime has fused or removed it, set "
            "graph_optimization_level to ORT_DISABLE_ALL",
            entry.first);
    }
}

}  // namespace keel::ort
