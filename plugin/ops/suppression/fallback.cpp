#include "backends/cpu/fallback.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace keel::cpu::suppression_fallback {
namespace {

constexpr float absent = std::numeric_limits<float>::quiet_NaN();
using Box = std::array<float, 5>;

float upright_overlap(const Box& a, const Box& b, const SuppressionParams& params) {
    const float margin = params.margin;
    const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
    const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
    if (std::min(width, height) < (params.needs_contact ? 0 : -margin)) return 0;
    const auto area = [&](const Box& box) { return (box[2] - box[0] + margin) * (box[3] - box[1] + margin); };
    const float shared = (width + margin) * (height + margin);
    return shared / (area(a) + area(b) - shared);
}

/// Cuts `b` by each side of `a`, in the frame of `a`.
float rotated_overlap(const Box& a, const Box& b) {
    if (!(a[2] > 0 && a[3] > 0 && b[2] > 0 && b[3] > 0)) return 0;
    using Point = std::array<double, 2>;
    const auto turned = [](Point point, double angle) {
        return Point{point[0] * std::cos(angle) - point[1] * std::sin(angle),
                     point[0] * std::sin(angle) + point[1] * std::cos(angle)};
    };
    std::vector<Point> corners;
    for (const auto& [along, across] : {Point{0.5, 0.5}, {-0.5, 0.5}, {-0.5, -0.5}, {0.5, -0.5}}) {
        const Point arm = turned({along * b[2], across * b[3]}, b[4]);
        corners.push_back(turned({arm[0] + b[0] - a[0], arm[1] + b[1] - a[1]}, -a[4]));
    }
    for (std::size_t side = 0; side < 4; ++side) {
        const auto depth = [&](const Point& point) {
            return a[2 + side % 2] / 2 - point[side % 2] * (side < 2 ? 1 : -1);
        };
        std::vector<Point> cut;
        for (std::size_t i = 0; i < corners.size(); ++i) {
            const Point& from = corners[i];
            const Point& to = corners[(i + 1) % corners.size()];
            if (depth(from) >= 0) cut.push_back(from);
            if ((depth(from) >= 0) == (depth(to) >= 0)) continue;
            const double share = depth(from) / (depth(from) - depth(to));
            cut.push_back({std::lerp(from[0], to[0], share), std::lerp(from[1], to[1], share)});
        }
        corners = cut;
    }
    double shared = 0;
    for (std::size_t i = 0; i < corners.size(); ++i) {
        const Point& next = corners[(i + 1) % corners.size()];
        shared += (corners[i][0] * next[1] - next[0] * corners[i][1]) / 2;
    }
    return static_cast<float>(shared / (a[2] * a[3] + b[2] * b[3] - shared));
}

struct Row {
    const SuppressionParams& params;
    bool is_rotated;
    std::vector<Box> boxes;
    std::vector<float> scores;
    std::span<float> results;

    float overlap(std::size_t first, std::size_t second) const {
        const float ratio = is_rotated ? rotated_overlap(boxes[first], boxes[second])
                                       : upright_overlap(boxes[first], boxes[second], params);
        return ratio > 0 ? ratio : 0;
    }

    void suppress_in_order() {
        std::vector<std::pair<std::size_t, float>> kept;
        float threshold = params.threshold;
        for (std::size_t at = 0; at < scores.size() && std::ssize(kept) < params.most_kept; ++at) {
            bool stays = !std::isnan(scores[at]);
            float largest = 0;
            float decay = 1;
            for (std::size_t i = 0; stays && i < kept.size(); ++i) {
                const float own = overlap(at, kept[i].first);
                const float earlier = kept[i].second;
                largest = std::max(largest, own);
                if (params.method == SuppressionMethod::greedy) {
                    stays = !(params.is_inclusive ? own >= threshold : own > threshold);
                } else if (params.method == SuppressionMethod::linear_matrix) {
                    decay = std::min(decay, (1 - own) / (1 - earlier + 1e-10F));
                } else {
                    decay = std::min(decay, std::exp(params.spread * (earlier * earlier - own * own)));
                }
            }
            if (!stays) continue;
            kept.emplace_back(at, largest);
            results[at] = scores[at] * decay;
            if (threshold > 0.5F) threshold *= params.eta;
        }
    }

    void suppress_softly() {
        const auto is_lower = [](float a, float b) { return std::isnan(a) ? !std::isnan(b) : a < b; };
        for (std::int64_t turn = 0; turn < params.most_kept; ++turn) {
            const auto best = static_cast<std::size_t>(std::ranges::max_element(scores, is_lower) - scores.begin());
            if (std::isnan(scores[best])) return;
            results[best] = std::exchange(scores[best], absent);
            for (std::size_t at = 0; at < scores.size(); ++at) {
                if (std::isnan(scores[at])) continue;
                if (const float own = overlap(at, best); own > 0) scores[at] *= std::exp(-params.spread * own * own);
                if (!(scores[at] > params.least_score)) scores[at] = absent;
            }
        }
    }
};

void suppression(const KernelDesc& op, const Arithmetic& /*arithmetic*/, const Pointers& pointers) {
    const std::int64_t length = op.output.inner_size();
    std::vector<float> results(op.output.count(), absent);
    for_each_index(op.output.block_count(1), length * 64, [&](std::int64_t index) {
        Row row{op.suppression(), op.inputs[0].inner_size() == 5, std::vector<Box>(length), std::vector<float>(length),
                std::span(results).subspan(index * length, length)};
        for (std::int64_t at = 0; at < length; ++at)
            load_row(op.inputs[0], pointers.inputs[0], index * length + at, row.boxes[at].data());
        load_row(op.inputs[1], pointers.inputs[1], index, row.scores.data());
        row.params.method == SuppressionMethod::soft ? row.suppress_softly() : row.suppress_in_order();
    });
    write_output(op, pointers, results.data());
}

const Registered<Fallback> registered(OpKind::suppression, {.run = suppression});

}  // namespace
}  // namespace keel::cpu::suppression_fallback
