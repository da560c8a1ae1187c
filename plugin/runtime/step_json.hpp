// Steps as JSON, for the command line and for KEEL_EXPLAIN_DIR.
#pragma once

#include "base/json.hpp"
#include "keel/step.hpp"

namespace keel {

inline Json json_of(const StepInfo& step) {
    Json json = {{"nodes", step.nodes},
                 {"op", step.op},
                 {"device", step.device},
                 {"kernel", step.kernel},
                 {"tuning", step.tuning},
                 {"acc", to_string(step.used.acc)},
                 {"src", to_string(step.used.src)},
                 {"store", to_string(step.used.store)}};
    if (step.used.scale_order != ScaleOrder::undefined) json["scale_order"] = to_string(step.used.scale_order);
    return json;
}

inline Json json_of(const std::vector<Rejection>& rejected) {
    Json list = Json::array();
    for (const Rejection& each : rejected) list.push_back({{"kernel", each.kernel}, {"reason", each.reason}});
    return list;
}

inline Json explanation(const std::string& device, const std::vector<StepInfo>& steps) {
    Json list = Json::array();
    for (const StepInfo& step : steps) list.emplace_back(json_of(step))["rejected"] = json_of(step.rejected);
    return {{"device", device}, {"steps", list}};
}

}  // namespace keel
