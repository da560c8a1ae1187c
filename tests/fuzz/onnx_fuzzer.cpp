// Reads an ONNX model, compiles it for the fallback, and runs it where it is small.
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <random>

#include "frontends/onnx/reader.hpp"
#include "frontends/onnx/rules.hpp"
#include "tests/fuzz/fuzzing.hpp"
#include "tests/fuzz/model_trial.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

using namespace keel;

namespace {

/// Each with its tag. Nothing, where the bytes are no message.
std::vector<std::string> fields_of(std::string_view bytes) {
    std::vector<std::string> fields;
    try {
        protozero::pbf_reader message(bytes.data(), bytes.size());
        for (std::size_t start = 0; message.next(); start = bytes.size() - message.length()) {
            message.skip();
            fields.emplace_back(bytes.substr(start, bytes.size() - message.length() - start));
        }
    } catch (const protozero::exception&) {
        fields.clear();
    }
    return fields;
}

/// Changes one field and mends the lengths around it, since most changes to the bytes would end in the decoder.
class Mutator {
public:
    explicit Mutator(unsigned seed) : random_(seed) {}

    std::string message(std::vector<std::string> fields, int depth = 0) {
        // The longer of two, so that most changes reach the graph.
        const std::size_t one = below(fields.size());
        const std::size_t other = below(fields.size());
        std::string& field = fields[depth < 2 && fields[other].size() > fields[one].size() ? other : one];
        switch (below(16)) {
            case 0: field.clear(); break;
            case 1: field += std::string(field); break;
            case 2: std::swap(fields[one], fields[other]); break;
            default: field = changed(field, depth);
        }
        std::string whole;
        for (const std::string& each : fields) whole += each;
        return whole;
    }

private:
    std::size_t below(std::size_t end) { return random_() % end; }

    std::int64_t number() {
        constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
        const Shape far = {most, -most - 1, most / 2, std::int64_t{1} << 31, std::int64_t{1} << 20, 65536};
        return below(5) == 0 ? far[below(far.size())] : static_cast<std::int64_t>(below(below(4) == 0 ? 34 : 10)) - 3;
    }

    std::string bytes(std::string old, int depth) {
        constexpr int deepest = 12;
        const std::vector<std::string> fields = fields_of(old);
        if (!fields.empty() && depth < deepest && below(16) != 0) return message(fields, depth + 1);
        const onnx::Rules& rules = onnx::rules();
        if (rules.contains(old))
            return std::next(rules.begin(), static_cast<std::ptrdiff_t>(below(rules.size())))->first;
        if (old.empty() || below(8) == 0) return {};
        if (old.size() % sizeof(std::int64_t) == 0) {
            const auto bits = std::bit_cast<std::array<char, sizeof(std::int64_t)>>(number());
            return old.replace(below(old.size() / bits.size()) * bits.size(), bits.size(), bits.data(), bits.size());
        }
        old[below(old.size())] = static_cast<char>(random_());
        return old;
    }

    std::string changed(const std::string& field, int depth) {
        protozero::pbf_reader old(field);
        old.next();
        std::string made;
        protozero::pbf_writer writer(made);
        if (old.wire_type() == protozero::pbf_wire_type::length_delimited) {
            writer.add_string(old.tag(), bytes(old.get_string(), depth));
        } else if (old.wire_type() == protozero::pbf_wire_type::varint) {
            writer.add_int64(old.tag(), number());
        } else {
            writer.add_float(old.tag(), static_cast<float>(number()) / static_cast<float>(below(3)));
        }
        return made;
    }

    std::minstd_rand random_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view input = fuzz::as_text(data, size);
    const os::Path path = fuzz::scratch_file("model.onnx", input);
    fuzz::is_accepted([&] {
        fuzz::try_model(onnx::read(path, FoldingBudget(fuzz::small_budget)), std::hash<std::string_view>()(input));
    });
    return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
    const std::vector<std::string> fields = fields_of(fuzz::as_text(data, size));
    const bool changes_bytes = seed % 16 == 0 || fields.empty();
    const std::size_t made = changes_bytes ? 0 : fuzz::hand_over(Mutator(seed).message(fields), data, most);
    return made != 0 ? made : LLVMFuzzerMutate(data, size, most);
}
