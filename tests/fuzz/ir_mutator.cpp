#include "tests/fuzz/ir_mutator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>
#include <random>
#include <sstream>

#include "base/elements.hpp"
#include "base/text.hpp"

namespace keel::fuzz {
namespace {

using Words = std::vector<std::string>;
using Nodes = std::vector<pugi::xml_node>;

const Words types = split(
    "f32,f32,i64,i64,f16,bf16,f64,boolean,i8,i16,i32,u8,u16,u32,u64,u4,i4,nf4,f4e2m1,f8e4m3,f8e5m2,f8e8m0,u2,u3", ',');
const Words choices = split(
    "true,false,nan,inf,1e39,...,,none,valid,same_upper,same_lower,floor,ceil,ceil_torch,min,max,sum,sub,prod,mean,"
    "edge,"
    "reflect,symmetric,constant,mask,index,value,numpy,explicit,bidirectional,nearest,linear,linear_onnx,cubic,"
    "bilinear_pillow,scales,sizes,align_corners,pytorch_half_pixel,tf_half_pixel_for_nn,simple,f16,bf16,u8",
    ',');

class Model {
public:
    Model(std::string_view input, unsigned seed) : weights_(ModelFiles(input).weights), random_(seed) {
        const std::string_view xml = ModelFiles(input).xml;
        if (document_.load_buffer(xml.data(), xml.size())) {
            layers_ = document_.child("net").child("layers");
            edges_ = document_.child("net").child("edges");
        }
    }

    bool is_graph() const { return layers_.child("layer") && edges_; }

    std::string bytes() const {
        std::ostringstream text;
        document_.save(text, "", pugi::format_raw | pugi::format_no_declaration);
        return text.str() + '\0' + weights_;
    }

    void mutate() {
        using Change = void (Model::*)();
        static constexpr Change changes[] = {
            &Model::change_attribute, &Model::change_attribute, &Model::change_attribute, &Model::change_element,
            &Model::change_element,   &Model::change_type,      &Model::change_opset,     &Model::move_edge,
            &Model::swap_source,      &Model::repeat_layer,     &Model::add_input,        &Model::remove_input,
            &Model::retype_sources};
        do {
            (this->*changes[below(std::size(changes))])();
        } while (below(3) == 0);
    }

    void append(const Model& other) {
        const Nodes own = layers();
        const std::string prefix = new_id();
        for (const pugi::xml_node layer : other.layers_.children("layer")) {
            pugi::xml_node copy = layers_.append_copy(layer);
            set(copy, "id", prefix + copy.attribute("id").value());
            if (pugi::xml_attribute offset = copy.child("data").attribute("offset"))
                offset = offset.as_ullong() + weights_.size();
        }
        weights_ += other.weights_;
        for (const pugi::xml_node edge : other.edges_.children("edge")) {
            const pugi::xml_node source = other.layer_with_id(edge.attribute("from-layer").value());
            const pugi::xml_node copy = edges_.append_copy(edge);
            for (const char* end : {"from-layer", "to-layer"}) set(copy, end, prefix + copy.attribute(end).value());
            if (is(source, "Parameter") && below(2) == 0) start_at(copy, pick(own));
        }
    }

private:
    std::size_t below(std::size_t bound) { return random_() % bound; }
    std::string new_id() { return fmt::format("{:x}.", below(1U << 16)); }

    template <typename Item>
    Item pick(const std::vector<Item>& items) {
        return items.empty() ? Item() : items[below(items.size())];
    }

    /// Mostly small, since those get past the first checks, and otherwise near a power of two.
    std::int64_t number() {
        if (below(4) != 0) return static_cast<std::int64_t>(below(9)) - 2;
        const std::uint64_t near_power = (std::uint64_t{1} << (below(4) == 0 ? 63 : below(64))) - below(2);
        return static_cast<std::int64_t>(below(3) == 0 ? 0 - near_power : near_power);
    }

    static bool is(pugi::xml_node layer, std::string_view type) { return layer.attribute("type").value() == type; }

    static void set(pugi::xml_node node, const char* name, const std::string& value) {
        (node.attribute(name) ? node.attribute(name) : node.append_attribute(name)) = value.c_str();
    }

    static Nodes children(pugi::xml_node node) { return {node.begin(), node.end()}; }
    Nodes layers() const { return children(layers_); }
    pugi::xml_node layer_with_id(const char* id) const { return layers_.find_child_by_attribute("id", id); }

    pugi::xml_node pick_layer(std::initializer_list<std::string_view> wanted, bool is_wanted = true) {
        Nodes found = layers();
        std::erase_if(found, [&](pugi::xml_node layer) {
            return (std::ranges::count(wanted, layer.attribute("type").value()) != 0) != is_wanted;
        });
        return pick(found);
    }

    pugi::xml_node pick_op() { return pick_layer({"Parameter", "Const", "Result"}, false); }

    Nodes edges_at(const char* end, pugi::xml_node layer) const {
        Nodes found = children(edges_);
        std::erase_if(found, [&](pugi::xml_node edge) {
            return std::string_view(edge.attribute(end).value()) != layer.attribute("id").value();
        });
        return found;
    }

    void start_at(pugi::xml_node edge, pugi::xml_node layer) {
        if (!layer.child("output")) return;
        set(edge, "from-layer", layer.attribute("id").value());
        set(edge, "from-port", pick(children(layer.child("output"))).attribute("id").value());
    }

    std::string changed_list(std::string_view text) {
        Words items = split(text, ',');
        const std::string item = below(12) == 0 ? "?" : std::to_string(number());
        const std::size_t change = items.empty() ? 0 : below(6);
        const auto place = items.begin() + static_cast<std::ptrdiff_t>(below(items.size() + (change == 0 ? 1 : 0)));
        if (change == 0) items.insert(place, item);
        if (change == 1) items.erase(place);
        if (change > 1) *place = item;
        return join(items, ",");
    }

    void change_attribute() {
        const pugi::xml_node layer = pick(layers());
        const pugi::xml_node data = layer.child("data");
        const std::vector<pugi::xml_attribute> all(data.attributes_begin(), data.attributes_end());
        pugi::xml_attribute attribute = pick(all);
        const std::string_view name = attribute.name();
        const std::string_view value = attribute.value();
        const bool is_list = name.ends_with("shape") || value.find_first_of("0123456789") <= 1;
        attribute = (parse_element_type(value)   ? pick(types)
                     : is_list && below(10) != 0 ? changed_list(value)
                                                 : pick(choices))
                        .c_str();
        if (is(layer, "Const") && name != "offset" && name != "size") cover_weights(data);
    }

    /// A constant that has grown reads on into the weights that follow it.
    void cover_weights(pugi::xml_node data) {
        constexpr std::size_t spare_bytes = 64;
        const std::size_t offset = std::min<std::size_t>(data.attribute("offset").as_ullong(), weights_.size());
        weights_.resize(std::max(weights_.size(), offset + spare_bytes), 1);
        set(data, "size", std::to_string(weights_.size() - offset));
    }

    void change_element() {
        const pugi::xml_node data = pick_layer({"Const"}).child("data");
        const auto type = parse_element_type(data.attribute("element_type").value());
        const std::size_t offset = data.attribute("offset").as_ullong();
        if (!type || is_weight_only(*type) || offset > weights_.size()) return;
        const std::size_t count =
            std::min<std::size_t>(data.attribute("size").as_ullong(), weights_.size() - offset) / bytes_for(*type, 1);
        if (count == 0) return;
        auto* elements = reinterpret_cast<std::byte*>(weights_.data() + offset);
        const auto index = static_cast<std::int64_t>(below(count));
        if (!is_float(*type)) return store_integer(*type, elements, index, number());
        const auto numerator = static_cast<float>(number());
        store_float(*type, elements, index, numerator / static_cast<float>(number()));
    }

    void change_type() {
        const pugi::xml_node layer = pick_op();
        set(layer, "type", pick_op().attribute("type").value());
    }

    void change_opset() {
        const pugi::xml_node layer = pick_op();
        set(layer, "version", fmt::format("opset{}", below(17)));
    }

    void move_edge() {
        const pugi::xml_node edge = pick(children(edges_));
        start_at(edge, pick(layers()));
    }

    /// An input becomes a constant, or a constant an input.
    void swap_source() {
        const pugi::xml_node layer = pick_layer({"Parameter", "Const"});
        const pugi::xml_node data = layer.child("data");
        set(layer, "type", is(layer, "Const") ? "Parameter" : "Const");
        if (!is(layer, "Const")) return;
        std::string shape = data.attribute("shape").value();
        std::ranges::replace(shape, '?', '2');
        set(data, "shape", shape);
        constexpr std::size_t enough_bytes = 768;
        weights_.resize(std::max(weights_.size(), enough_bytes));
        set(data, "offset", "0");
        cover_weights(data);
    }

    /// Most ops want inputs of one type, which changes to one source at a time would seldom give.
    void retype_sources() {
        const std::string type = pick(types);
        for (const pugi::xml_node layer : layers_.children()) {
            const pugi::xml_node data = layer.child("data");
            if (data.attribute("element_type").value() != std::string_view("f32")) continue;
            set(data, "element_type", type);
            if (is(layer, "Const")) cover_weights(data);
        }
    }

    /// A copy of a layer goes into the middle of an edge.
    void repeat_layer() {
        const pugi::xml_node original = pick_op();
        const pugi::xml_node edge = pick(children(edges_));
        const pugi::xml_node copy = layers_.append_copy(original);
        set(copy, "id", new_id());
        const Nodes inputs = edges_at("to-layer", original);
        for (const pugi::xml_node input : inputs) {
            const pugi::xml_node added = edges_.append_copy(input);
            set(added, "to-layer", copy.attribute("id").value());
            if (input == inputs[0]) start_at(added, layer_with_id(edge.attribute("from-layer").value()));
        }
        start_at(edge, copy);
    }

    void add_input() {
        const pugi::xml_node layer = pick_op();
        const pugi::xml_node edge = edges_.append_child("edge");
        const std::string port = new_id();
        set(layer.child("input").append_child("port"), "id", port);
        set(edge, "to-layer", layer.attribute("id").value());
        set(edge, "to-port", port);
        start_at(edge, pick_layer({"Parameter", "Const"}));
    }

    void remove_input() {
        const pugi::xml_node layer = pick_op();
        const pugi::xml_node edge = pick(edges_at("to-layer", layer));
        pugi::xml_node ports = layer.child("input");
        ports.remove_child(ports.find_child_by_attribute("id", edge.attribute("to-port").value()));
        edges_.remove_child(edge);
    }

    pugi::xml_document document_;
    pugi::xml_node layers_;
    pugi::xml_node edges_;
    std::string weights_;
    std::minstd_rand random_;
};

}  // namespace

ModelFiles::ModelFiles(std::string_view input)
    : xml(input.substr(0, input.find('\0'))), weights(input.substr(std::min(xml.size() + 1, input.size()))) {}

std::string mutated_model(std::string_view input, unsigned seed) {
    Model model(input, seed);
    if (!model.is_graph()) return {};
    model.mutate();
    return model.bytes();
}

std::string joined_models(std::string_view first, std::string_view second, unsigned seed) {
    Model model(first, seed);
    const Model other(second, seed);
    if (!model.is_graph() || !other.is_graph()) return {};
    model.append(other);
    return model.bytes();
}

}  // namespace keel::fuzz
