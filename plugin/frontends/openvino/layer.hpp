// A layer as a model describes it, and the table that turns one into an operation.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "graph/operation.hpp"

namespace keel {

/// Each getter refuses text that it cannot read, and a missing attribute that has no default.
/// It also notes the attribute as read: one that nothing reads is refused, never skipped.
struct Layer {
    std::string type;
    std::map<std::string, std::string> attributes;
    std::vector<ElementType> input_types;
    int opset = 1;
    std::size_t output_count = 1;
    mutable std::set<std::string> read_attributes;

    /// Notes an attribute that, by the specification, has no effect on this layer.
    void ignore(const std::string& name) const { read_attributes.insert(name); }
    void refuse_unread_attributes() const;

    std::string exact_text(const std::string& name) const;

    /// In lower case.
    std::string text(const std::string& name, const std::optional<std::string>& otherwise = std::nullopt) const;
    std::string choice(const std::string& name,
                       const std::vector<std::string>& choices) const;  ///< the first is the default
    /// The enumerator at the place of the choice.
    template <typename Enum>
    Enum enumerator(const std::string& name, const std::vector<std::string>& choices) const {
        return static_cast<Enum>(std::ranges::find(choices, choice(name, choices)) - choices.begin());
    }

    std::int64_t integer(const std::string& name, std::optional<std::int64_t> otherwise = std::nullopt) const;
    Shape integers(const std::string& name) const;  ///< empty by default
    double real(const std::string& name) const;
    float single(const std::string& name, std::optional<float> otherwise = std::nullopt) const;
    std::vector<float> singles(const std::string& name) const;  ///< empty by default
    std::int64_t integer_within(const std::string& name, std::int64_t least, std::int64_t most,
                                std::optional<std::int64_t> otherwise = std::nullopt) const;
    bool flag(const std::string& name, bool otherwise) const;
    ElementType element_type(const std::string& name, std::optional<ElementType> otherwise = std::nullopt) const;
    ElementType index_type(const std::string& name, ElementType otherwise) const;  ///< i32 or i64

    void require_float(std::size_t input) const;
    void require_integer(std::size_t input) const;
    void require_same_type(std::size_t first, std::size_t second) const;
};

/// What an input must hold. `alike` is the type of input 0, and `numbers` is any type but boolean.
/// The inputs after `optionally` may be left out, and `more` repeats the one before it any number of times.
enum class Takes { any, floats, integers, numbers, alike, optionally, more };
using Signature = std::vector<Takes>;

struct LayerRule {
    Signature inputs;
    std::function<OperationPtr(const Layer&)> make;
    int oldest_opset = 1;
};
using LayerRules = std::map<std::string, LayerRule>;

template <typename Kind, typename... Attributes>
OperationPtr make(Attributes... attributes) {
    return std::make_shared<Kind>(std::move(attributes)...);
}

/// For a layer that has no attribute.
template <typename Kind>
OperationPtr plain(const Layer& /*layer*/) {
    return make<Kind>();
}

class WindowAttributes;
WindowAttributes read_window(const Layer& layer);

void add_colour_rules(LayerRules& rules);
void add_detection_rules(LayerRules& rules);
void add_elementwise_rules(LayerRules& rules);
void add_image_rules(LayerRules& rules);
void add_inverse_rules(LayerRules& rules);
void add_movement_rules(LayerRules& rules);
void add_patch_rules(LayerRules& rules);
void add_region_rules(LayerRules& rules);
void add_segment_rules(LayerRules& rules);
void add_sequence_rules(LayerRules& rules);
void add_summing_rules(LayerRules& rules);

/// By the type's name as OpenVINO spells it.
LayerRules layer_rules();

/// The number in a version such as "opset8".
int opset_of(std::string_view version);

/// For an op that Keel lacks, at least in this version, its name as a message gives it.
std::optional<std::string> unknown_op(const std::string& type, std::string_view version);

OperationPtr make_operation(const Layer& layer);

}  // namespace keel
