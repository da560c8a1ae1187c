// The C++ API as it is, for the package's Python code, which gives it OpenVINO's manners. keel/_native.pyi describes
// it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/os.hpp"
#include "keel/keel.hpp"
#include "keel/openvino.hpp"

namespace keel {
namespace {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Bytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;
using Bounds = std::vector<std::pair<std::int64_t, std::int64_t>>;

void raise_as(const char* kind, std::string_view message) {
    // A message may quote a damaged file, or a path that is not UTF-8.
    const nb::object text = nb::bytes(message.data(), message.size()).attr("decode")("utf-8", "backslashreplace");
    PyErr_SetObject(nb::module_::import_("keel._errors").attr(kind).ptr(), text.ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*unused*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Cancelled& error) {
        raise_as("Cancelled", error.what());
    } catch (const InputError& error) {
        raise_as("InputError", error.what());
    } catch (const Error& error) {
        raise_as("Error", error.what());
    }
}

ElementType type_named(std::string_view name) {
    const auto type = parse_element_type(name);
    if (!type) refuse("there is no element type '{}'", name);
    return *type;
}

/// The tensor keeps the array alive, and may let go of it on any thread.
Tensor tensor_over(const Array& array, std::string_view type_name) {
    Tensor tensor(type_named(type_name), Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                  std::shared_ptr<void>(std::make_shared<Array>(array), const_cast<void*>(array.data())));
    if (tensor.get_byte_size() != array.nbytes())
        refuse("an array of {}-byte elements cannot hold {}", array.itemsize(), type_name);
    return tensor;
}

Bytes bytes_of(const Tensor& tensor) {
    const nb::capsule owner(new Tensor(tensor), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
    return Bytes(tensor.data(), {tensor.get_byte_size()}, owner);
}

std::optional<Bounds> bounds_of(const Port& port) {
    if (!port.shape) return std::nullopt;
    Bounds bounds;
    for (const auto [least, most] : port.bounds)
        bounds.emplace_back(least, most == Dimension::unbounded ? dynamic_dim : most);
    return bounds;
}

/// The extension is loaded only here, since a build may have none.
auto offload(const std::string& library, std::uintptr_t model, const std::string& device,
             const Properties& properties) {
    openvino::Report report;
    const auto pass =
        reinterpret_cast<decltype(&openvino::keel_openvino_offload)>(os::load_symbol(library, "keel_openvino_offload"));
    pass(std::bit_cast<ov::Model*>(model), device, properties, report);
    std::vector<std::pair<std::string, std::vector<std::string>>> regions;
    std::vector<std::tuple<std::string, std::string, std::string>> left;
    for (const auto& region : report.regions) regions.emplace_back(region.name, region.nodes);
    for (const auto& node : report.left) left.emplace_back(node.node, node.type, node.reason);
    return std::pair(regions, left);
}

void reshape(Model& model, const std::map<std::string, Bounds>& inputs) {
    std::map<std::string, PartialShape> shapes;
    for (const auto& [name, bounds] : inputs) {
        PartialShape& shape = shapes[name];
        for (const auto& [least, most] : bounds) shape.emplace_back(least, most);
    }
    model.reshape(shapes);
}

/// The summary, the JSON and the page, as bytes, since a model's names need not be UTF-8.
auto audit(Core& core, const std::shared_ptr<Model>& model, const std::map<std::string, Tensor>& inputs,
           const std::string& device, const Properties& properties, const AuditOptions& options) {
    std::array<std::string, 3> texts;
    {
        const nb::gil_scoped_release released;
        const AuditReport report = core.audit(model, inputs, device, properties, options);
        texts = {report.summary(), report.to_json(), report.to_html()};
    }
    std::vector<nb::bytes> encoded;
    for (const std::string& text : texts) encoded.emplace_back(text.data(), text.size());
    return encoded;
}

auto bfp_quantize(Core& core, const Tensor& tensor, int bits, std::int64_t block, bool flushes, int element,
                  const std::string& device) {
    const BlockFloatResult result = core.bfp_quantize(
        tensor, {bits, block, flushes ? Underflow::flush : Underflow::round, static_cast<BlockElement>(element)},
        device);
    return std::pair(result.values, result.underflows);
}

RemoteTensor create_tensor(const RemoteContext& context, std::string_view type, const Shape& shape,
                           std::uintptr_t buffer) {
    if (buffer == 0) return context.create_tensor(type_named(type), shape);
    return context.create_tensor(type_named(type), shape, std::bit_cast<_cl_mem*>(buffer));
}

RemoteContext create_context(Core& core, const std::string& device, std::uintptr_t context) {
    return core.create_context(device, std::bit_cast<_cl_context*>(context));
}

template <typename Where>
CompiledModel compile_model(Core& core, const std::shared_ptr<Model>& model, const Where& where,
                            const Properties& properties) {
    return core.compile_model(model, where, properties);
}

/// The names are bytes, since they need not be UTF-8.
template <typename Source>
auto query_model(const Core& core, const Source& model, const std::string& device, const Properties& properties) {
    SupportedOpsMap supported;
    {
        const nb::gil_scoped_release released;
        supported = core.query_model(model, device, properties);
    }
    std::vector<std::pair<nb::bytes, std::string>> entries;
    for (const auto& [name, id] : supported) entries.emplace_back(nb::bytes(name.data(), name.size()), id);
    return entries;
}

void bind_precision(nb::module_& module) {
    nb::enum_<Precision>(module, "Precision")
        .value("undefined", Precision::undefined)
        .value("f32", Precision::f32)
        .value("bf16", Precision::bf16)
        .value("f16", Precision::f16)
        .value("q8", Precision::q8)
        .value("q4", Precision::q4);
    nb::enum_<ScaleOrder>(module, "ScaleOrder")
        .value("undefined", ScaleOrder::undefined)
        .value("f32", ScaleOrder::f32)
        .value("weight_first", ScaleOrder::weight_first)
        .value("activation_first", ScaleOrder::activation_first)
        .value("product", ScaleOrder::product);
    nb::class_<Contract>(module, "Contract")
        .def_ro("acc", &Contract::acc)
        .def_ro("src", &Contract::src)
        .def_ro("store", &Contract::store)
        .def_ro("scale_order", &Contract::scale_order);
    nb::class_<StepInfo>(module, "StepInfo")
        .def_ro("nodes", &StepInfo::nodes)
        .def_ro("op", &StepInfo::op)
        .def_ro("device", &StepInfo::device)
        .def_ro("kernel", &StepInfo::kernel)
        .def_ro("tuning", &StepInfo::tuning)
        .def_ro("used", &StepInfo::used)
        .def_ro("milliseconds", &StepInfo::milliseconds)
        .def_prop_ro("rejected", [](const StepInfo& step) {
            std::map<std::string, std::string> reasons;
            for (const Rejection& rejection : step.rejected) reasons[rejection.kernel] = rejection.reason;
            return reasons;
        });
}

void bind_model(nb::module_& module) {
    nb::class_<Port>(module, "Port")
        .def_ro("names", &Port::names)
        .def_prop_ro("type", [](const Port& port) { return to_string(port.type); })
        .def_prop_ro("bounds", bounds_of);
    nb::class_<ModelNode>(module, "Node")
        .def("get_name", &ModelNode::get_name)
        .def("get_type_name", &ModelNode::get_type_name)
        .def("get_contract", &ModelNode::get_contract)
        .def("set_acc", &ModelNode::set_acc)
        .def("set_src", &ModelNode::set_src)
        .def("set_store", &ModelNode::set_store)
        .def("set_scale_order", &ModelNode::set_scale_order);
    nb::class_<ModelInMemory>(module, "ModelInMemory")
        .def("__init__", [](ModelInMemory* self, const std::string& name, const nb::bytes& xml,
                            const std::vector<Tensor>& weights) {
            new (self) ModelInMemory{name, {xml.c_str(), xml.size()}, weights};
        });
    nb::class_<Model>(module, "Model")
        .def("inputs", &Model::inputs)
        .def("outputs", &Model::outputs)
        .def("get_ops", &Model::get_ops)
        .def("get_node", &Model::get_node)
        .def("add_output", &Model::add_output)
        .def("reshape", reshape);
}

void bind_request(nb::module_& module) {
    nb::class_<Tensor>(module, "Tensor")
        .def("__init__", [](Tensor* self, const Array& array,
                            std::string_view type) { new (self) Tensor(tensor_over(array, type)); })
        .def_prop_ro("type", [](const Tensor& tensor) { return to_string(tensor.get_element_type()); })
        .def_prop_ro("shape", &Tensor::get_shape)
        .def("bytes", bytes_of);
    nb::class_<RemoteTensor, Tensor>(module, "RemoteTensor")
        .def("copy_to", &RemoteTensor::copy_to, WithoutGil())
        .def("copy_from", &RemoteTensor::copy_from, WithoutGil())
        .def("get_device_name", &RemoteTensor::get_device_name)
        .def("get", [](const RemoteTensor& tensor) { return std::bit_cast<std::uintptr_t>(tensor.get()); });
    nb::class_<RemoteContext>(module, "RemoteContext")
        .def("create_tensor", create_tensor, WithoutGil())
        .def("get_device_name", &RemoteContext::get_device_name)
        .def("get", [](const RemoteContext& context) { return std::bit_cast<std::uintptr_t>(context.get()); });
    nb::class_<VariableState>(module, "VariableState")
        .def("get_name", &VariableState::get_name)
        .def("get_state", &VariableState::get_state, WithoutGil())
        .def("set_state", &VariableState::set_state, WithoutGil())
        .def("reset", &VariableState::reset, WithoutGil());
    nb::class_<InferRequest>(module, "InferRequest")
        .def("set_input_tensor", nb::overload_cast<std::size_t, const Tensor&>(&InferRequest::set_input_tensor))
        .def(
            "set_output_tensor",
            [](InferRequest& request, std::size_t index, const std::optional<Tensor>& tensor) {
                request.set_output_tensor(index, tensor.value_or(Tensor()));
            },
            nb::arg(), nb::arg().none())
        .def("get_output_tensor", &InferRequest::get_output_tensor)
        .def("infer", &InferRequest::infer, WithoutGil())
        .def("start_async", &InferRequest::start_async, WithoutGil())
        .def("wait", &InferRequest::wait, WithoutGil())
        .def("wait_for", &InferRequest::wait_for, WithoutGil())
        .def("cancel", &InferRequest::cancel)
        .def("reset_state", &InferRequest::reset_state, WithoutGil())
        .def("query_state", &InferRequest::query_state)
        .def("explain", &InferRequest::explain, WithoutGil())
        .def("get_source", &InferRequest::get_source, WithoutGil())
        .def("get_profiling_info", &InferRequest::get_profiling_info);
}

void bind_core(nb::module_& module) {
    nb::class_<CompiledModel>(module, "CompiledModel")
        .def("inputs", &CompiledModel::inputs)
        .def("outputs", &CompiledModel::outputs)
        .def("create_infer_request", &CompiledModel::create_infer_request, WithoutGil())
        .def("get_context", &CompiledModel::get_context)
        .def("get_property", &CompiledModel::get_property, WithoutGil());
    nb::class_<AuditOptions>(module, "AuditOptions")
        .def(nb::init<>())
        .def_rw("steps", &AuditOptions::steps)
        .def_rw("half", &AuditOptions::half)
        .def_rw("threshold", &AuditOptions::threshold)
        .def_rw("max_kl", &AuditOptions::max_kl)
        .def_rw("repair", &AuditOptions::repair)
        .def_rw("plan_out", &AuditOptions::plan_out)
        .def_rw("mark", &AuditOptions::mark)
        .def_rw("html", &AuditOptions::html);
    nb::class_<Core>(module, "Core")
        .def(nb::init<>())
        .def("audit", audit)
        .def("bfp_quantize", bfp_quantize, WithoutGil())
        .def("get_available_devices", &Core::get_available_devices, WithoutGil())
        .def("set_property", nb::overload_cast<const Properties&>(&Core::set_property))
        .def("set_device_property", nb::overload_cast<const std::string&, const Properties&>(&Core::set_property),
             WithoutGil())
        .def("get_property", &Core::get_property, WithoutGil())
        .def("read_model", nb::overload_cast<const os::Path&, const os::Path&>(&Core::read_model, nb::const_),
             WithoutGil())
        .def("read_model", nb::overload_cast<const ModelInMemory&>(&Core::read_model, nb::const_), WithoutGil())
        .def("query_model", query_model<std::shared_ptr<Model>>)
        .def("query_model", query_model<ModelInMemory>)
        .def("query_model", query_model<os::Path>)
        .def("get_default_context", &Core::get_default_context, WithoutGil())
        .def("create_context", create_context, WithoutGil())
        .def("compile_model", compile_model<std::string>, WithoutGil())
        .def("compile_model", compile_model<RemoteContext>, WithoutGil());
}

}  // namespace
}  // namespace keel

NB_MODULE(_native, module) {
    // Objects that a script's globals or a daemon thread still hold at exit are no fault to report.
    nanobind::set_leak_warnings(false);
    nanobind::register_exception_translator(keel::translate_error);
    module.attr("version") = KEEL_VERSION;
    keel::bind_precision(module);
    keel::bind_model(module);
    keel::bind_request(module);
    keel::bind_core(module);
    module.def("offload", keel::offload, keel::WithoutGil());
}
