#include "gramscope/recorder.hpp"

#include "core/job.hpp"
#include "core/text.hpp"
#include "io/arrays/recording.hpp"
#include "io/file_lock.hpp"
#include "io/output_file.hpp"
#include "io/packing.hpp"
#include "stages/resume_point.hpp"

namespace gramscope {
namespace {

using namespace detail;

Sketch sketch_of(Context& context, std::span<const ConstMatrixView> parameters,
                 const RecorderOptions& options) {
  Sketch whole;
  std::vector<ParameterShard> shards;
  for (Index first = 0; const ConstMatrixView& tensor : parameters) {
    shards.push_back({tensor, first});
    first += whole.sizes.emplace_back(tensor.rows * tensor.cols);
  }
  whole.sums = sketch(context, shards, options);
  return whole;
}

RecordingHeader header_of(const Sketch& sketch, Index width, std::uint64_t seed) {
  if (std::ssize(sketch.sums) != width)
    reject("the sketch has {} sums, but the width is {}", sketch.sums.size(), width);
  RecordingHeader header{seed, 0, 0, sketch.sums};
  for (const Index count : sketch.sizes) {
    header.dims += count;
    header.layout = checksum(raw_bytes(std::span(&count, 1)), header.layout);
  }
  if (header.dims <= 0) reject("there are no parameters to record");
  return header;
}

void check_width(Index width) {
  if (width < 1 || width > kWidestSketch)
    reject("width must be between 1 and {}, not {}", format_count(kWidestSketch), width);
}

}  // namespace

std::vector<double> sketch(Context& context, std::span<const ParameterShard> shards,
                           const RecorderOptions& options) {
  check_width(options.width);
  Job job(context);
  std::vector<double> sums(options.width);
  const MatrixView on_host = view_of(sums.data(), 1, options.width);
  const Array on_device = Array::zeros(job.device(), 1, options.width);
  std::vector<Parameters> host_tensors, device_tensors;
  for (Index end = 0; const auto& [tensor, first] : shards) {
    job.backends.check_view(tensor, "a parameter");
    if (tensor.rows > 1 && tensor.stride != tensor.cols) reject("a parameter is not contiguous");
    const Index count = tensor.rows * tensor.cols;
    if (first < std::exchange(end, first + count)) reject("shards must ascend, and not overlap");
    if (count > 0) {
      (tensor.space == MemorySpace::host ? host_tensors : device_tensors)
          .push_back({{tensor.data, 1, count, count, tensor.type, tensor.space}, first});
    }
  }
  job.device().add_sketch(device_tensors, options.seed, on_device);
  job.host().add_sketch(host_tensors, options.seed, on_host);
  job.host().axpby(1, download(job.device(), on_device).view(), 1, on_host);
  return sums;
}

struct Recorder::State {
  State(Context& owner, std::filesystem::path name) : context(owner), path(std::move(name)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (file) fdatasync(file->descriptor().get());
  }

  [[noreturn]] void refuse(const std::string& reason,
                           ErrorKind kind = ErrorKind::unusable_path) const {
    throw Error(kind, fmt::format("cannot record to {}: {}", path.string(), reason));
  }

  void lock() {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    try {
      file.emplace(path);
    } catch (const std::system_error& error) {
      refuse(error.code().value() == EWOULDBLOCK ? "another recorder is writing to it"
                                                 : error.code().message(),
             kind_of_failed_creation(error.code()));
    }
  }

  /// After a failure, the next one overwrites what it left.
  void append(std::string_view bytes) {
    if (!file->descriptor()) refuse("this is a fork of the process that made the recorder");
    if (const int error = write_at(file->descriptor(), end, bytes); error != 0) {
      throw Error(ErrorKind::write_failed,
                  fmt::format("cannot write {}: {}", path.string(), system_message(error)));
    }
    end += std::ssize(bytes);
  }

  std::vector<float> displacement_of(const RecordingHeader& now) const {
    if (now.dims != header.dims || now.layout != header.layout) {
      reject("{} records {}, but these are {}", path.string(), counted(header.dims, "parameter"),
             now.dims == header.dims ? "cut into other tensors" : format_count(now.dims));
    }
    std::vector<float> displacement(header.width());
    for (Index at = 0; at < header.width(); ++at) {
      displacement[at] = static_cast<float>(now.start[at] - header.start[at]);
    }
    return displacement;
  }

  void resume(Recording recording, const RecordingHeader& now) {
    header = recording.header();
    if (header.width() != now.width() || header.seed != now.seed) {
      reject("{} was started with width {} and seed {}", path.string(), header.width(),
             header.seed);
    }
    end = recording.end();
    weights = displacement_of(now);
    continuous = recording.rows() > 0;
    if (!continuous) return;
    resumed.emplace(std::move(recording), weights);
    step = resumed->step();
    continuous = resumed->is_exact();
  }

  /// Whether the file lacks this row. Throws where adding it would hide one of the run's own.
  bool is_new(Index number, const std::vector<float>& now) {
    std::optional<std::string> objection;
    if (resumed) {
      if (resumed->replays(number, now)) return false;
      objection = resumed->objection(number, now);
    } else if (number <= step) {
      if (number == step && header.are_same_weights(weights, now)) return false;
      objection = fmt::format("it holds step {} already, and steps must rise; {}", step,
                              step == 0 ? "that is the start, so count from 1"
                                        : "count them over the whole run, or give none");
    }
    if (objection) reject("cannot record step {} to {}: {}", number, path.string(), *objection);
    return true;
  }

  Context& context;
  std::filesystem::path path;
  std::optional<FileLock> file;
  RecordingHeader header;
  Index end = 0;
  Index step = 0;
  std::vector<float> weights;  ///< At that step, as their displacement's sketch.
  std::optional<ResumePoint> resumed;
  bool continuous = true;
};

Recorder::Recorder(Context& context, const std::filesystem::path& path,
                   std::span<const ConstMatrixView> parameters, const RecorderOptions& options)
    : Recorder(context, path, sketch_of(context, parameters, options), options) {}

Recorder::Recorder(Context& context, const std::filesystem::path& path, const Sketch& sketch,
                   const RecorderOptions& options)
    : state_(std::make_unique<State>(context, path)) {
  check_width(options.width);
  State& state = *state_;
  RecordingHeader now = header_of(sketch, options.width, options.seed);
  state.lock();
  const SharedBytes existing = open_file(path);
  const std::string beginning = now.encode() + encode_record(0, std::vector<float>(options.width));
  // An empty file, or what a kill left of this very beginning, holds nothing to lose.
  if (existing->size() < std::ssize(beginning) &&
      beginning.starts_with(existing->head(existing->size()))) {
    state.header = std::move(now);
    state.weights.resize(options.width);
    state.append(beginning);
  } else if (options.resume) {
    state.resume(Recording(existing), now);
  } else {
    state.refuse("it exists; resume it, or choose another name");
  }
}

Recorder::Recorder(Recorder&&) noexcept = default;
Recorder& Recorder::operator=(Recorder&&) noexcept = default;
Recorder::~Recorder() = default;

void Recorder::record(std::span<const ConstMatrixView> parameters, std::optional<Index> step) {
  record(sketch_of(state_->context, parameters, {state_->header.width(), state_->header.seed}),
         step);
}

void Recorder::record(const Sketch& sketch, std::optional<Index> step) {
  State& state = *state_;
  const Index number = step.value_or(state.step + 1);
  if (number < 0 || number > Index{1} << 53) reject("a step is from 0 to 2^53, not {}", number);
  const RecordingHeader now = header_of(sketch, state.header.width(), state.header.seed);
  std::vector<float> weights = state.displacement_of(now);
  if (state.is_new(number, weights)) {
    state.append(encode_record(number, weights));
    state.resumed.reset();
  }
  state.step = number;
  state.weights = std::move(weights);
}

Index Recorder::step() const { return state_->step; }
bool Recorder::continuous() const { return state_->continuous; }

}  // namespace gramscope
