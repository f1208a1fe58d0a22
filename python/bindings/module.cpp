// Contexts, errors and the calls. Options come as a dict, and each call then releases the GIL.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <future>
#include <thread>

#include "bindings.hpp"

namespace gramscope::python {
namespace {

namespace fs = std::filesystem;

/// Python runs its signal handlers only when asked. Taking the GIL can wait for another thread, so
/// that is not done at every report.
class SignalCheck {
 public:
  bool operator()(const Progress& /*progress*/) {
    const auto now = std::chrono::steady_clock::now();
    if (now - last_ < std::chrono::milliseconds(50)) return true;
    last_ = now;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return true;
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

PyObject* exception_for(ErrorKind kind) {
  if (kind == ErrorKind::invalid_input) return PyExc_ValueError;
  return kind == ErrorKind::too_large ? PyExc_MemoryError : PyExc_OSError;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "replace"));
    PyErr_SetObject(exception_for(error.kind()), message.ptr());
  }
}

/// Sets fields from the keys that a dict has. Enumerations come as their numbers.
class Reader {
 public:
  explicit Reader(const nb::dict& options) : options_(options) {}

  template <class T>
  const Reader& operator()(const char* key, T& field) const {
    if (!options_.contains(key) || options_[key].is_none()) return *this;
    const nb::object value = options_[key];
    if constexpr (std::is_enum_v<T>) {
      field = static_cast<T>(nb::cast<int>(value));
    } else if (!nb::try_cast(value, field)) {
      throw Error(ErrorKind::invalid_input,
                  std::string(key) + " cannot be " + nb::repr(value).c_str());
    }
    return *this;
  }

 private:
  const nb::dict& options_;
};

PcaOptions pca_options(const nb::dict& given) {
  PcaOptions options;
  const Reader read(given);
  read("components", options.components)("spectrum", options.spectrum);
  read("precision", options.precision)("verdict", options.verdict)("per_layer", options.per_layer);
  read("project", options.project)("seed", options.seed)("band", options.band_draws);
  read("optimizer_momentum", options.momentum)("row_steps", options.steps);
  read("keep_gram", options.keep_gram)("warn_of_rounding", options.warn_of_rounding);
  return options;
}

KernelOptions kernel_options(const nb::dict& given) {
  KernelOptions options;
  const Reader read(given);
  read("precision", options.precision)("features", options.features)("seed", options.seed);
  read("normalize", options.normalize)("keep_on_device", options.keep_on_device);
  read("depth", options.depth)("gain", options.gain)("ntk", options.ntk);
  read("finite_spectrum", options.finite_spectrum);
  return options;
}

ClusterOptions cluster_options(const nb::dict& given) {
  ClusterOptions options;
  std::string activation;
  const Reader read(given);
  read("clusters", options.clusters)("activation", activation)("components", options.components);
  read("precision", options.precision)("features", options.features)("seed", options.seed);
  read("normalize", options.normalize)("labels", options.labels)("classes", options.classes);
  read("depth", options.depth)("gain", options.gain)("ntk", options.ntk);
  read("finite_spectrum", options.finite_spectrum)("standardize", options.standardize);
  if (activation != "auto") options.activation = Activation::parse(activation);
  return options;
}

Walk walk_of(const nb::dict& given) {
  Walk walk;
  const Reader read(given);
  read("steps", walk.steps)("dims", walk.dims)("alpha", walk.alpha)("momentum", walk.momentum);
  read("drift", walk.drift)("decay", walk.decay)("seed", walk.seed)("repeat", walk.repeat);
  read("noise", walk.noise.law)("degrees", walk.noise.degrees)("variances", walk.noise.variances);
  read("random_covariance", walk.noise.random_covariance)("curvatures", walk.curvatures.values);
  read("start", walk.start)("start_on_sphere", walk.start_on_sphere)("method", walk.method);
  nb::ndarray<const double, nb::ndim<2>, nb::c_contig, nb::device::cpu> covariance;
  read("covariance", covariance);
  if (covariance.is_valid()) {
    walk.noise.covariance =
        Matrix(static_cast<Index>(covariance.shape(0)), static_cast<Index>(covariance.shape(1)));
    std::copy_n(covariance.data(), covariance.size(), walk.noise.covariance.data());
  }
  return walk;
}

RunOptions run_options(const nb::dict& given) {
  RunOptions options;
  const Reader read(given);
  read("include", options.include)("exclude", options.exclude)("range", options.range);
  read("every", options.every)("skip_damaged", options.skip_damaged);
  read("running_stats", options.running_stats)("label_column", options.text.label_column);
  read("skip_columns", options.text.skip_columns)("header", options.text.header);
  read("keep_columns", options.text.keep_columns);
  read("delimiter", options.text.delimiter)("decimal", options.text.decimal);
  read("weights", options.weights)("log", options.log)("group_by", options.group_by);
  read("adapter_factors", options.adapter_factors);
  return options;
}

enum class Opening : std::uint8_t { matrix, run, checkpoint };

std::unique_ptr<Source> open_source(const std::vector<fs::path>& paths, int as,
                                    const nb::dict& given) {
  const RunOptions options = run_options(given);
  // Opening reports no progress, so it gets a thread of its own, which Ctrl-C leaves behind.
  std::packaged_task open([paths, as = static_cast<Opening>(as), options] {
    if (as == Opening::checkpoint) return open_checkpoint(paths.at(0), options);
    return as == Opening::run ? open_run(paths, options) : open_matrix(paths.at(0), options.text);
  });
  auto source = open.get_future();
  std::thread(std::move(open)).detach();
  const nb::gil_scoped_release released;
  for (SignalCheck check;
       source.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready;)
    check({});
  return source.get();
}

/// The keys down to it, its shape, its type unless that is the array's, whether it is a plain
/// number, and its data where there is any.
using StateLeaf = std::tuple<std::vector<std::string>, std::vector<Index>, std::string, bool,
                             std::optional<const Array*>>;

std::vector<NamedArray> named_arrays(const std::vector<StateLeaf>& leaves) {
  std::vector<NamedArray> arrays;
  for (const auto& [keys, shape, other_type, is_number, array] : leaves) {
    const MatrixView view = array ? (*array)->view.value_or(MatrixView()) : MatrixView();
    arrays.push_back({keys.back(),
                      shape,
                      array ? (*array)->owner.data() : nullptr,
                      view.type,
                      {keys.begin(), keys.end() - 1},
                      other_type,
                      is_number});
  }
  return arrays;
}

std::unique_ptr<Source> open_arrays(const std::vector<std::vector<StateLeaf>>& dicts,
                                    const nb::dict& given) {
  std::vector<std::vector<NamedArray>> rows(dicts.size());
  std::ranges::transform(dicts, rows.begin(), named_arrays);
  return open_state_dicts(rows, run_options(given));
}

/// Calls `body` with a source or a view, and without the GIL.
template <class Body>
auto with_input(nb::handle data, const Body& body) {
  const Source* source = nb::isinstance<Source>(data) ? nb::cast<const Source*>(data) : nullptr;
  const ConstMatrixView view = source != nullptr ? MatrixView() : nb::cast<Array&>(data).matrix();
  const nb::gil_scoped_release released;
  return source != nullptr ? body(*source) : body(view);
}

KernelResult run_kernel(Context& context, nb::handle data, nb::handle against,
                        const std::string& activation, const nb::dict& given) {
  const KernelOptions options = kernel_options(given);
  const std::vector activations{Activation::parse(activation)};
  const bool symmetric = against.is_none();
  if (nb::isinstance<Source>(data)) {
    const auto& left = nb::cast<const Source&>(data);
    const Source* right = symmetric ? nullptr : nb::cast<const Source*>(against);
    const nb::gil_scoped_release released;
    return kernel(context, left, right, activations, options);
  }
  const ConstMatrixView left = nb::cast<Array&>(data).matrix();
  const ConstMatrixView right =
      symmetric ? left : ConstMatrixView(nb::cast<Array&>(against).matrix());
  const nb::gil_scoped_release released;
  return kernel(context, left, symmetric ? nullptr : &right, activations, options);
}

std::vector<ConstMatrixView> views_of(const std::vector<const Array*>& arrays) {
  std::vector<ConstMatrixView> views(arrays.size());
  for (std::size_t at = 0; at < arrays.size(); ++at) views[at] = arrays[at]->matrix();
  return views;
}

void bind_calls(nb::module_& module) {
  module.def("open_source", open_source);
  module.def("open_arrays", open_arrays, nb::keep_alive<0, 1>());
  module.def("choose_weights", [](const std::vector<StateLeaf>& snapshot) {
    const ChosenWeights chosen = choose_weights(named_arrays(snapshot));
    return std::tuple(chosen.places, chosen.notes);
  });
  module.def("compare",
             [](Context& context, const std::vector<const Source*>& runs, const nb::dict& given) {
               const PcaOptions options = pca_options(given);
               const nb::gil_scoped_release released;
               return compare(context, runs, options);
             });
  module.def(
      "transform",
      [](Context& context, const Source& run, const PcaResult& result,
         const std::vector<const Source*>& others, const Array& out) {
        const Matrix scores = transform(context, run, result, others);
        std::copy_n(scores.data(), scores.rows() * scores.cols(), out.matrix().row<double>(0));
      },
      WithoutGil());
  module.def("directions", [](Context& context, nb::handle data, const PcaResult& result,
                              const Array& out) {
    with_input(data, [&](const auto& input) { directions(context, input, result, out.matrix()); });
  });
  module.def("release_memory", release_memory, WithoutGil());
  module.def("simulate", [](Context& context, const nb::dict& given) {
    const Walk walk = walk_of(given);
    const PcaOptions options = pca_options(given);
    const nb::gil_scoped_release released;
    return simulate(context, walk, options);
  });
  module.def("pca", [](Context& context, nb::handle data, const nb::dict& given) {
    const PcaOptions options = pca_options(given);
    return with_input(data, [&](const auto& input) { return pca(context, input, options); });
  });
  module.def("cluster", [](Context& context, nb::handle data, const nb::dict& given) {
    ClusterOptions options = cluster_options(given);
    if (options.labels.empty() && nb::isinstance<Source>(data)) {
      options.labels = nb::cast<const Source&>(data).labels();
    }
    return with_input(data, [&](const auto& input) { return cluster(context, input, options); });
  });
  module.def("kernel", run_kernel, "context"_a, "data"_a, "against"_a.none(), "activation"_a,
             "options"_a);
  module.def("random_features", [](Context& context, const Array& data, const Array& out,
                                   const std::string& activation, const nb::dict& given) {
    const KernelOptions options = kernel_options(given);
    const nb::gil_scoped_release released;
    random_features(context, data.matrix(), {Activation::parse(activation), out.matrix()}, options);
  });
}

RecorderOptions recorder_options(const nb::dict& given) {
  RecorderOptions options;
  const Reader read(given);
  read("width", options.width)("seed", options.seed)("resume", options.resume);
  return options;
}

void bind_recorder(nb::module_& module) {
  module.def("sketch", [](Context& context, const std::vector<const Array*>& arrays,
                          const std::vector<Index>& firsts, const nb::dict& given) {
    const RecorderOptions options = recorder_options(given);
    std::vector<ParameterShard> shards(arrays.size());
    for (std::size_t at = 0; at < arrays.size(); ++at)
      shards[at] = {arrays[at]->matrix(), firsts.at(at)};
    const nb::gil_scoped_release released;
    return sketch(context, shards, options);
  });
  nb::class_<Recorder>(module, "Recorder")
      .def(
          "__init__",
          [](Recorder* self, Context& context, const fs::path& path,
             const std::vector<double>& sums, const std::vector<Index>& sizes,
             const nb::dict& given) {
            const RecorderOptions options = recorder_options(given);
            const nb::gil_scoped_release released;
            new (self) Recorder(context, path, Sketch{sums, sizes}, options);
          },
          nb::keep_alive<1, 2>())
      .def(
          "record_sketch",
          [](Recorder& self, const std::vector<double>& sums, const std::vector<Index>& sizes,
             std::optional<Index> step) { self.record(Sketch{sums, sizes}, step); },
          "sums"_a, "sizes"_a, "step"_a.none(), WithoutGil())
      .def(
          "__init__",
          [](Recorder* self, Context& context, const fs::path& path,
             const std::vector<const Array*>& parameters, const nb::dict& given) {
            const RecorderOptions options = recorder_options(given);
            const nb::gil_scoped_release released;
            new (self) Recorder(context, path, views_of(parameters), options);
          },
          nb::keep_alive<1, 2>())
      .def(
          "record",
          [](Recorder& self, const std::vector<const Array*>& parameters,
             std::optional<Index> step) { self.record(views_of(parameters), step); },
          "parameters"_a, "step"_a.none(), WithoutGil())
      .def_prop_ro("step", &Recorder::step)
      .def_prop_ro("continuous", &Recorder::continuous);
}

}  // namespace
}  // namespace gramscope::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's own signature.
NB_MODULE(_core, module) {
  using namespace gramscope;
  using namespace gramscope::python;
  set_option_style(OptionStyle::python);
  nb::register_exception_translator(translate);
  module.attr("version") = std::string(version());
  nb::class_<Context>(module, "Context")
      .def("__init__",
           [](Context* self, const nb::dict& given) {
             ContextOptions options{.progress = SignalCheck()};
             const Reader read(given);
             read("device", options.device)("threads", options.threads)("memory", options.memory);
             const nb::gil_scoped_release released;
             new (self) Context(options);
           })
      .def_prop_ro("device", &Context::device)
      .def_prop_ro("stream", [](const Context& self) {
        return reinterpret_cast<std::uintptr_t>(self.stream());
      });
  nb::class_<Source>(module, "Source")
      .def_prop_ro("rows", &Source::rows)
      .def("parts", [](const Source& self) {
        nb::list parts;
        for (const Part& part : self.parts())
          parts.append(nb::make_tuple(part.name, part.shape, part.tied));
        return parts;
      });
  bind_arrays(module);
  bind_results(module);
  bind_calls(module);
  bind_recorder(module);
}
