#include "hosts/openvino/constants.hpp"

#include <openvino/core/graph_util.hpp>
#include <openvino/op/util/multi_subgraph_base.hpp>

#include <cstring>
#include <mutex>

#include "base/os.hpp"

namespace keel::openvino {
namespace {

using ov::op::v0::Constant;

constexpr std::size_t least_bytes_worth_sharing = 1 << 16;

std::shared_ptr<std::byte> shared_copy(const void* data, std::size_t bytes) {
    static std::mutex mutex;
    static std::map<std::pair<const void*, std::size_t>, std::weak_ptr<std::byte>> copies;
    const std::lock_guard lock(mutex);
    std::erase_if(copies, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<std::byte>& known = copies[{data, bytes}];
    // Another model may have reused the address, so the bytes are compared too.
    if (auto copy = known.lock(); copy && std::memcmp(copy.get(), data, bytes) == 0) return copy;
    std::shared_ptr<std::byte> copy = os::allocate(bytes);
    std::memcpy(copy.get(), data, bytes);
    known = copy;
    return copy;
}

}  // namespace

std::shared_ptr<Constant> owned_copy(const Constant& constant) {
    const ov::element::Type& type = constant.get_element_type();
    const std::size_t bytes = constant.get_byte_size();
    if (bytes == 0 || type == ov::element::string) return std::make_shared<Constant>(constant);
    if (bytes < least_bytes_worth_sharing)
        return std::make_shared<Constant>(type, constant.get_shape(), constant.get_data_ptr());
    const std::shared_ptr<std::byte> copy = shared_copy(constant.get_data_ptr(), bytes);
    return std::make_shared<Constant>(type, constant.get_shape(), copy.get(), copy);
}

void own_constants(const ov::Model& model) {
    for (const auto& node : model.get_ordered_ops()) {
        if (const auto constant = ov::as_type_ptr<Constant>(node)) {
            const auto copy = owned_copy(*constant);
            copy->set_friendly_name(node->get_friendly_name());
            copy->get_rt_info() = node->get_rt_info();
            ov::replace_node(node, copy);
        } else if (const auto outer = ov::as_type_ptr<ov::op::util::MultiSubGraphOp>(node)) {
            for (const auto& body : outer->get_functions()) own_constants(*body);
        }
    }
}

}  // namespace keel::openvino
