#include "io/checkpoints/unread_formats.hpp"

#include "core/text.hpp"
#include "io/checkpoints/file_names.hpp"
#include "io/checkpoints/names.hpp"
#include "io/checkpoints/torch.hpp"

namespace gramscope::detail {

void reject_unread_format(const std::filesystem::path& file) {
  if (std::error_code error; !std::filesystem::is_regular_file(file, error)) return;
  const std::string name = lowercase(file.filename().string());
  const auto refuse = [&](const char* format, const char* way_out) {
    throw UnreadFile(
        fmt::format("{} is {}, which is not read; {}", file.string(), format, way_out));
  };
  if (is_zero_partition(file)) {
    refuse("part of a DeepSpeed ZeRO checkpoint",
           "convert each with the zero_to_fp32.py that DeepSpeed saves beside it");
  }
  const SharedBytes bytes = open_file(file);
  const std::string head = bytes->head(262);
  if (head.starts_with("\x89HDF") || name.ends_with(".keras")) {
    refuse(name.ends_with(".keras") ? "a Keras model" : "in HDF5, as Keras saves weights",
           "load each, and save it with `numpy.savez(NEW_PATH, *model.get_weights())`");
  }
  if (head.starts_with("GGUF")) {
    refuse("in GGUF",
           "analyse the checkpoints that it was made from, or save the tensors that "
           "`gguf.GGUFReader(PATH)` gives with `numpy.savez`");
  }
  if (name.ends_with(".onnx")) {
    refuse("an ONNX model",
           "save `onnx.numpy_helper.to_array` of each initializer of its graph "
           "with `numpy.savez`");
  }
  if (name.find(".data-00000-of-") != std::string::npos) {
    refuse("a TensorFlow checkpoint",
           "read each with `tf.train.load_checkpoint`, and save its weights with `numpy.savez`");
  }
  const bool is_map = !head.empty() && ((head[0] & 0xF0) == 0x80 || head[0] == '\xDE');
  if (name.ends_with(".msgpack") || name.ends_with(".ocdbt") || name == "_checkpoint_metadata" ||
      (name.starts_with("checkpoint") && !file.has_extension() && is_map && head[0] != '\x80')) {
    refuse("a Flax or Orbax checkpoint",
           "restore each, and save it with `numpy.savez(NEW_PATH, "
           "**flax.traverse_util.flatten_dict(params, sep=\".\"))`");
  }
  const bool packed = name.ends_with(".tar.gz") || name.ends_with(".tgz");
  if (packed || (head.ends_with("ustar") && (name.ends_with(".tar") || name.ends_with(".nemo"))))
    refuse("a tar archive", "unpack each into a folder of its own with `tar -xf`");
  if ((name.ends_with(".pkl") || name.ends_with(".pickle")) && is_legacy_torch(*bytes) &&
      !names_training_state(name))
    refuse("a bare pickle", "if you trust it, load it, and save its weights with `numpy.savez`");
  if (!is_weights_file(file)) return;
  reject_lfs_pointer(*bytes);
  if (is_legacy_torch(*bytes)) {
    refuse("in PyTorch's legacy format",
           "if you trust it, convert it with `torch.save(torch.load(PATH, weights_only=False), "
           "NEW_PATH)`");
  }
  if (name.ends_with(".t7") && !is_zip(*bytes))
    refuse("in Lua Torch's format",
           "load it with the torchfile package, and save it with `numpy.savez`");
}

}  // namespace gramscope::detail
