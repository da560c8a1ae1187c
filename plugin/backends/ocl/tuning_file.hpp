// The files of `keel tune`: one for each device and driver. docs/tuning.md gives the format.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "kernel_selector/tuning.hpp"

namespace keel::ocl {

struct TuningFile {
    std::string device;
    std::string driver;
    std::string family;
    TuningTable entries;
};

os::Path tuning_path(const os::Path& directory, const DeviceReport& device);

/// Throws the JSON library's exceptions too.
std::pair<TuningKey, TunedVariant> read_tuning_entry(const nlohmann::json& entry);
nlohmann::ordered_json tuning_entry(const TuningKey& key, const TunedVariant& tuned);

/// Refuses a file that is damaged, or of a later format.
TuningFile read_tuning_file(const os::Path& path);
void write_tuning_file(const os::Path& path, const TuningFile& file);

/// The device's own file, and those of its family. Its own being damaged gives a warning and no tuning at all.
Tuning load_tuning(const os::Path& directory, const DeviceReport& device, const DeviceFacts& facts);

}  // namespace keel::ocl
