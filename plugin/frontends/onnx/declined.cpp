// The ops of ONNX's own domain that Keel leaves out.
#include "frontends/onnx/rules.hpp"

namespace keel::onnx {

const std::map<std::string, std::string>& declined_ops() {
    static const auto all = [] {
        std::map<std::string, std::string> reasons;
        const auto decline = [&](const char* reason, std::initializer_list<const char*> types) {
            for (const char* type : types) reasons[type] = reason;
        };
        decline("it works on a list of tensors, and Keel holds only tensors",
                {"ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase",
                 "SequenceInsert", "SequenceLength", "SequenceMap", "SplitToSequence"});
        decline("it works on a value that may be missing, and Keel holds only tensors",
                {"Optional", "OptionalGetElement", "OptionalHasElement"});
        decline("it works on text",
                {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"});
        decline("it decodes a file, which is work for the host", {"ImageDecoder"});
        decline("Keel has no decoder for codes that cross the ends of words", {"Pack", "Unpack", "DequantizePacked"});
        decline("its files do not say whether the experts are in the plain layout or in CUDA's",
                {"com.microsoft.QMoE"});
        decline("Keel has no rule that routes its tokens", {"com.microsoft.MoE"});
        decline("it keeps its cache in pages or in sparse blocks, which Keel's attention does not read",
                {"com.microsoft.PagedAttention", "com.microsoft.SparseAttention"});
        decline("it is a whole search for tokens, which is work for the host",
                {"com.microsoft.BeamSearch", "com.microsoft.GreedySearch", "com.microsoft.Sampling",
                 "com.microsoft.WhisperBeamSearch"});
        return reasons;
    }();
    return all;
}

}  // namespace keel::onnx
