// The grids of ggml's IQ types. A point has a nibble for each weight, from the lowest up: the rank of its value.
#pragma once

#include <array>
#include <cstdint>

namespace keel {

extern const std::array<std::uint32_t, 512> iq3_s_grid;
extern const std::array<std::uint32_t, 256> iq3_xxs_grid;
extern const std::array<std::uint32_t, 1024> iq2_s_grid;
extern const std::array<std::uint32_t, 512> iq2_xs_grid;
extern const std::array<std::uint32_t, 256> iq2_xxs_grid;
extern const std::array<std::uint32_t, 2048> iq1_grid;

}  // namespace keel
