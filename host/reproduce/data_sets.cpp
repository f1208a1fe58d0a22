#include "reproduce/data_sets.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/text.hpp"
#include "cpu/machine.hpp"
#include "gramscope/files.hpp"
#include "io/bytes.hpp"

namespace gramscope::detail {
namespace {

namespace fs = std::filesystem;

/// Files whose names match a glob in any case, in the folder or up to two levels below, sorted.
std::vector<fs::path> find_files(const fs::path& folder, const char* glob) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (entry.depth() == 2) entry.disable_recursion_pending();
    std::error_code ignored;
    if (fnmatch(glob, entry->path().filename().c_str(), FNM_CASEFOLD | FNM_PERIOD) == 0 &&
        entry->is_regular_file(ignored)) {
      files.push_back(entry->path());
    }
  }
  if (error)
    throw Error(ErrorKind::unusable_path,
                fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
  std::ranges::sort(files);
  return files;
}

[[noreturn]] void lacks(const fs::path& folder, const char* what) {
  throw Error(ErrorKind::unusable_path, fmt::format("{} holds {}", folder.string(), what));
}

void make_room(Samples& samples, Index rows, Index dims, const std::string& name) {
  if (samples.count() > 0 && dims != samples.dims)
    reject("{} has samples of {} values, but those before it have {}", name, dims, samples.dims);
  const double bytes =
      4.0 * static_cast<double>(samples.count() + rows) * static_cast<double>(dims);
  if (bytes > static_cast<double>(free_host_memory())) {
    throw Error(ErrorKind::too_large,
                fmt::format("holding {} needs {} of memory", name, format_bytes(bytes)));
  }
  samples.dims = dims;
  samples.values.reserve((samples.count() + rows) * dims);
}

void append_matrix(Samples& samples, const fs::path& data, const fs::path& labels) {
  const Matrix matrix = read_matrix(*open_matrix(data));
  make_room(samples, matrix.rows(), matrix.cols(), data.string());
  samples.values.insert(samples.values.end(), matrix.data(),
                        matrix.data() + matrix.rows() * matrix.cols());
  std::ranges::move(read_labels(labels, matrix.rows()).values, std::back_inserter(samples.labels));
}

/// Each record is a byte for the class, and 3,072 for the pixels.
void append_cifar(Samples& samples, const fs::path& path) {
  constexpr Index kPixels = 3072;
  const SharedBytes bytes = open_file(path);
  if (bytes->size() == 0 || bytes->size() % (kPixels + 1) != 0) {
    reject("{} has {}, which is no whole number of CIFAR-10 records", bytes->name(),
           counted(bytes->size(), "byte"));
  }
  make_room(samples, bytes->size() / (kPixels + 1), kPixels, bytes->name());
  std::vector<unsigned char> record(kPixels + 1);
  for (Index offset = 0; offset < bytes->size(); offset += kPixels + 1) {
    bytes->read(offset, kPixels + 1, record.data());
    if (record[0] > 9)
      reject("{} has the class {} at byte {}, but CIFAR-10 has ten", bytes->name(), record[0],
             offset);
    samples.labels.push_back(std::to_string(record[0]));
    samples.values.insert(samples.values.end(), record.begin() + 1, record.end());
  }
}

void append_recordings(Samples& samples, const std::vector<fs::path>& files, const char* label) {
  const Index first = samples.count();
  for (Index col = 0; col < std::ssize(files); ++col) {
    const Matrix signal = read_matrix(*open_matrix(files[col]));
    if (col == 0) {
      make_room(samples, signal.rows(), std::ssize(files), files[0].parent_path().string());
      samples.labels.resize(first + signal.rows(), label);
      samples.values.resize(samples.count() * samples.dims);
    }
    if (signal.cols() != 1 || first + signal.rows() != samples.count()) {
      reject("{} is not one column of {} like the recordings before it", files[col].string(),
             counted(samples.count() - first, "value"));
    }
    for (Index row = 0; row < signal.rows(); ++row)
      samples.values[(first + row) * samples.dims + col] = static_cast<float>(signal(row, 0));
  }
}

}  // namespace

ImageSet read_images(const fs::path& folder) {
  ImageSet set{"CIFAR-10", {}, {}};
  for (const fs::path& path : find_files(folder, "data_batch_?.bin"))
    append_cifar(set.training, path);
  if (set.training.count() > 0) {
    for (const fs::path& path : find_files(folder, "test_batch.bin")) append_cifar(set.test, path);
    return set;
  }
  set.name = "the IDX images in " + own_name(folder);
  for (const fs::path& images : find_files(folder, "*images?idx3*")) {
    std::string name = images.filename().string();
    const std::size_t at = lowercase(name).rfind("images");
    Samples& part = lowercase(name).find("train") != std::string::npos ? set.training : set.test;
    name.replace(at, 6, "labels")[at + 10] = '1';
    // A file often lies beside its own compressed copy.
    if (part.count() == 0) append_matrix(part, images, images.parent_path() / name);
  }
  if (set.training.count() == 0) std::swap(set.training, set.test);
  if (set.training.count() == 0)
    lacks(folder, "neither data_batch_1.bin nor a file such as train-images-idx3-ubyte.gz");
  if (set.test.count() > 0 && set.test.dims != set.training.dims)
    reject("the images in {} differ in size", folder.string());
  return set;
}

Samples read_eeg(const fs::path& folder) {
  Samples samples;
  if (const auto files = find_files(folder, "eeg_b_e.npy"); !files.empty()) {
    append_matrix(samples, files[0], files[0].parent_path() / "eeg_b_e_labels.npy");
    return samples;
  }
  const auto healthy = find_files(folder, "O[0-9][0-9][0-9].txt");
  const auto seizures = find_files(folder, "S[0-9][0-9][0-9].txt");
  if (healthy.empty() || seizures.empty())
    lacks(folder, "neither O001.txt and S001.txt nor eeg_b_e.npy");
  append_recordings(samples, healthy, "0");
  append_recordings(samples, seizures, "1");
  return samples;
}

}  // namespace gramscope::detail
