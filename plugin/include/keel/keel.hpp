// The whole public API.
#pragma once

#include "keel/core.hpp"
#include "keel/error.hpp"
