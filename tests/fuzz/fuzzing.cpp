#include "tests/fuzz/fuzzing.hpp"

#include "tests/support/environment.hpp"

namespace keel::fuzz {

const os::Path& scratch_folder() {
    static const test::TemporaryFolder folder;
    return folder.path;
}

}  // namespace keel::fuzz
