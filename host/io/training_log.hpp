// The loss and the learning rate, as training scripts log them.
#pragma once

#include "gramscope/source.hpp"
#include "io/bytes.hpp"

namespace gramscope::detail {

/// From a table with a step column, or from Hugging Face's trainer_state.json.
TrainingLog read_training_log(const Bytes& bytes);

/// The trainer_state.json in a run's last checkpoint, or else beside it. One that cannot be read
/// only gets a note.
TrainingLog find_trainer_state(const std::filesystem::path& checkpoint,
                               std::vector<std::string>& notes);

}  // namespace gramscope::detail
