// The rule that chooses a scale, as labkit/formats/schemes.py names it. Needs SCALE_RULE.
#pragma once

enum class ScaleRule { largest, range, mean, mx_down, mx_up, nvfp4 };
constexpr ScaleRule THE_SCALE_RULE = ScaleRule::SCALE_RULE;

constexpr bool HAS_ZERO_POINT = THE_SCALE_RULE == ScaleRule::range;
constexpr bool IS_TERNARY = THE_SCALE_RULE == ScaleRule::mean;
constexpr bool IS_MX = THE_SCALE_RULE == ScaleRule::mx_down || THE_SCALE_RULE == ScaleRule::mx_up;
constexpr bool IS_NVFP4 = THE_SCALE_RULE == ScaleRule::nvfp4;
