#include "ocl/disk_cache.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

std::string digest(std::string_view content) {
    const XXH128_hash_t hash = XXH3_128bits(content.data(), content.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string header(const std::string& key, std::string_view content) {
    return fmt::format("keel 1 {} {}\n", key, digest(content));
}

}  // namespace

std::string cache_key(const DeviceReport& device, std::string_view options, std::string_view source) {
    return digest(fmt::format("{}\n{}\n{}\n{}\n{} {} {}\n{}\n{}", device.platform, device.name, device.driver,
                              device.version, device.host.avx2, device.host.avx512, device.host.avx512_vnni, options,
                              source));
}

std::optional<std::string> DiskCache::load(const std::string& key) const {
    if (!directory_) return std::nullopt;
    try {
        const std::string entry = os::read_file(*directory_ / (key + ".bin"));
        std::string content = entry.substr(entry.find('\n') + 1);
        if (entry.starts_with(header(key, content))) return content;
        return std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

void DiskCache::store(const std::string& key, std::string_view content) const {
    if (!directory_) return;
    try {
        os::make_private_directory(*directory_);
        os::write_file(*directory_ / (key + ".bin"), {header(key, content), content});
    } catch (const Error& error) {
        warn_once(directory_->string(), fmt::format("programs will not be cached: {}", error.what()));
    }
}

}  // namespace keel::ocl
