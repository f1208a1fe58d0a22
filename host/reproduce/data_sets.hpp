// The public data sets that the papers use, found in the folders that their archives unpack to.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

struct Samples {
  Index dims = 0;
  std::vector<float> values;  ///< One sample after another.
  std::vector<std::string> labels;

  Index count() const { return std::ssize(labels); }
  const float* row(Index index) const { return &values[index * dims]; }
};

/// `test` is empty where the folder has one part only.
struct ImageSet {
  std::string name;
  Samples training;
  Samples test;
};

// These throw `unusable_path` or `invalid_input`.

/// CIFAR-10's binary files, or pairs of IDX files with "images" and "labels" in their names.
ImageSet read_images(const std::filesystem::path& folder);

/// Sets B and E, labelled "0" and "1". A row is one instant across a set's recordings. They come
/// from the files O001.txt to O100.txt and S001.txt to S100.txt, or from eeg_b_e.npy and
/// eeg_b_e_labels.npy.
Samples read_eeg(const std::filesystem::path& folder);

}  // namespace gramscope::detail
