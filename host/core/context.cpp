#include "gramscope/context.hpp"

#include "core/cuda_module.hpp"
#include "core/engine.hpp"

namespace gramscope {

using namespace detail;

Context::Context(const ContextOptions& options) : engine_(std::make_unique<Engine>(options)) {}

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::string Context::device() const { return engine_->open_device().name(); }
void* Context::stream() const { return engine_->open_device().runtime().native_stream(); }

void release_memory() {
  if (const CudaModule* module = loaded_cuda_module()) module->release_memory();
}

std::string_view version() { return GRAMSCOPE_VERSION; }

}  // namespace gramscope
