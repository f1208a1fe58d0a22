// A `Walk` in the terms of the backend seam.
#pragma once

#include "core/panels.hpp"
#include "gramscope/walk.hpp"

namespace gramscope::detail {

/// Throws `invalid_input` for a walk without steps or dimensions, or one that diverges.
void check_walk(const Walk& walk);

inline Recurrence recurrence_of(const Walk& walk) { return {walk.alpha, walk.momentum}; }
Forcing forcing_of(const Walk& walk);

/// The trajectory, generated on the device. A tiling by rows must start at the first.
class WalkPanels : public Panels {
 public:
  WalkPanels(Job& job, const Walk& walk, ElementType type) : job_(job), walk_(walk), type_(type) {}
  Region whole() const override { return {0, 0, walk_.steps, walk_.dims}; }
  ElementType type() const override { return type_; }
  Index bytes_per_entry() const override { return size_of(type_) + ceil_div(16, walk_.steps); }
  void for_each(const Tiling& tiling, const Visit& visit) override;

  /// Hands over all of it in host memory, cut along the longer side, and reports progress.
  void for_each_on_host(const Visit& visit);

 private:
  Job& job_;
  Walk walk_;
  ElementType type_;
};

}  // namespace gramscope::detail
