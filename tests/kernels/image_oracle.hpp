// Places in a dense image, for the oracles of convolution and pooling.
#pragma once

#include <array>

#include "kernel_selector/window.hpp"

namespace keel::test {

/// z, y, x
using Place = std::array<std::int64_t, 3>;

/// In order, with x fastest.
inline std::vector<Place> places_in(const Place& box) {
    std::vector<Place> places;
    for (std::int64_t z = 0; z < box[0]; ++z) {
        for (std::int64_t y = 0; y < box[1]; ++y) {
            for (std::int64_t x = 0; x < box[2]; ++x) places.push_back({z, y, x});
        }
    }
    return places;
}

inline Place box_of(const Shape& image) {
    return {image[1], image[2], image[3]};
}

inline bool holds(const Shape& image, const Place& place) {
    for (std::size_t i = 0; i < place.size(); ++i) {
        if (place[i] < 0 || place[i] >= image[i + 1]) return false;
    }
    return true;
}

/// Of the first channel.
inline std::int64_t element_at(const Shape& image, std::int64_t batch, const Place& place) {
    return (((batch * image[1] + place[0]) * image[2] + place[1]) * image[3] + place[2]) * image[4];
}

inline std::vector<Place> taps_in(const WindowParams& window) {
    return places_in({window.axes[0].taps, window.axes[1].taps, window.axes[2].taps});
}

/// Where a tap of the window at `place` lies.
inline Place reach(const WindowParams& window, Place place, const Place& tap) {
    for (std::size_t i = 0; i < place.size(); ++i)
        place[i] = place[i] * window.axes[i].stride + tap[i] * window.axes[i].dilation - window.axes[i].pad_begin;
    return place;
}

}  // namespace keel::test
