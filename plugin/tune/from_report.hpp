// The winners that a report.json holds, for `keel tune --from`. docs/report.md gives the format.
#pragma once

#include "keel/tune.hpp"
#include "kernel_selector/device_facts.hpp"

namespace keel::tune {

/// The "keel_report" of a report.json.
inline constexpr int report_version = 1;

/// A digest of the device's name and family. A report holds it, since redaction may change the names themselves.
std::string kind_of_device(const DeviceReport& device, const DeviceFacts& facts);

/// Adds them to the device's tuning file in `directory`. Where it refuses the report, that file stays as it is.
TuneReport take_winners(const os::Path& report, const DeviceReport& device, const DeviceFacts& facts,
                        const os::Path& directory);

}  // namespace keel::tune
