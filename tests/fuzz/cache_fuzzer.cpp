// Loads an entry of the program cache. No fuzzer guesses a digest, so the input is also stored, and then damaged.
#include "backends/ocl/disk_cache.hpp"
#include "tests/fuzz/fuzzing.hpp"

using namespace keel;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string key = "0123456789abcdef0123456789abcdef";
    const std::string name = key + ".bin";
    const std::string_view input = fuzz::as_text(data, size);
    const ocl::DiskCache cache(fuzz::scratch_folder());

    const os::Path path = fuzz::scratch_file(name, input);
    if (const auto loaded = cache.load(key)) fuzz::expect(input.ends_with(*loaded), "an entry gives what it holds");

    std::filesystem::remove(path);
    cache.store(key, input);
    fuzz::expect(cache.load(key) == input, "an entry loads as it was stored");
    if (size < 3) return 0;

    // The input's first bytes say where to cut the entry, and which bits to flip there.
    std::string entry = os::read_file(path);
    const std::size_t place = (data[0] * std::size_t{256} + data[1]) % entry.size();
    fuzz::scratch_file(name, entry.substr(0, place));
    fuzz::expect(!cache.load(key), "a truncated entry is a miss");
    entry[place] = static_cast<char>(entry[place] ^ data[2]);
    fuzz::scratch_file(name, entry);
    fuzz::expect(cache.load(key).has_value() == (data[2] == 0), "an altered entry is a miss");
    return 0;
}
