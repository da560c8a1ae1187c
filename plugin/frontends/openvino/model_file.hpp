// The XML of an IR.
#pragma once

#include <pugixml.hpp>

#include "base/os.hpp"
#include "keel/model.hpp"

namespace keel::ir {

/// Refuses all but an IR of version 10 or 11, and says what to do with a model in another format.
pugi::xml_document read_document(const os::Path& xml, unsigned options = pugi::parse_default);
pugi::xml_document read_document(const ModelInMemory& model, unsigned options = pugi::parse_default);

}  // namespace keel::ir
