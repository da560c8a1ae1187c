#include "audit/report.hpp"

namespace keel {

std::string AuditReport::summary() const {
    return audit::as_summary(*this);
}
std::string AuditReport::to_json() const {
    return audit::as_json(*this);
}
std::string AuditReport::to_html() const {
    return audit::as_html(*this);
}

}  // namespace keel
