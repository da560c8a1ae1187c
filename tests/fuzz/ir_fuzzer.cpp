// Reads an IR, compiles it for the fallback, and runs it where it is small.
#include "frontends/openvino/reader.hpp"
#include "tests/fuzz/fuzzing.hpp"
#include "tests/fuzz/ir_mutator.hpp"
#include "tests/fuzz/model_trial.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

using namespace keel;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view input = fuzz::as_text(data, size);
    const fuzz::ModelFiles files(input);
    fuzz::scratch_file("model.bin", files.weights);
    const os::Path xml = fuzz::scratch_file("model.xml", files.xml);
    fuzz::is_accepted([&] {
        fuzz::try_model(ir::read(xml, {}, FoldingBudget(fuzz::small_budget)), std::hash<std::string_view>()(input));
    });
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
    const bool changes_bytes = seed % 16 == 0;
    const std::size_t made =
        changes_bytes ? 0 : fuzz::hand_over(fuzz::mutated_model(fuzz::as_text(data, size), seed), data, most);
    return made != 0 ? made : LLVMFuzzerMutate(data, size, most);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size, std::uint8_t* out,
                                                 std::size_t most, unsigned seed) {
    // libFuzzer asks for this as often as for a mutation, and the models would only grow.
    if (seed % 8 != 0) return 0;
    return fuzz::hand_over(
        fuzz::joined_models(fuzz::as_text(first, first_size), fuzz::as_text(second, second_size), seed), out, most);
}
