// Changes a model as a graph, since nearly every change to its bytes would end in the XML parser.
#pragma once

#include <string>
#include <string_view>

namespace keel::fuzz {

/// A fuzzer's input is the XML, a zero byte, and the weights.
struct ModelFiles {
    explicit ModelFiles(std::string_view input);

    std::string_view xml;
    std::string_view weights;
};

/// Each gives nothing where an input is no XML.
std::string mutated_model(std::string_view input, unsigned seed);

/// The layers of both, with the second reading what the first computes.
std::string joined_models(std::string_view first, std::string_view second, unsigned seed);

}  // namespace keel::fuzz
