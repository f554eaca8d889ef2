#include "frame.h"

#include <algorithm>
#include <iterator>
#include <new>

namespace gridtruth::xla {
namespace {

Dtype dtype_of(int type) {
  using namespace abi;
  constexpr int kTypes[] = {kF16, kBF16, kF32, kF64, kS8, kS16, kS32, kS64, kU8, kU16, kU32, kU64, kPred};
  const int* found = std::find(std::begin(kTypes), std::end(kTypes), type);
  require(found != std::end(kTypes), "a buffer has a type that no kernel reads");
  return Dtype(found - kTypes);
}

abi::Error* make_error(const abi::CallFrame& frame, int code, const char* message) {
  abi::NewError error{{sizeof error, nullptr}, message, code};
  return frame.api->create_error(&error);
}

}  // namespace

View Frame::take(const abi::Buffers& buffers, int& taken) {
  require(taken < buffers.count && buffers.kinds[taken] == abi::kBuffer, "a buffer is missing");
  const auto& buffer = *static_cast<const abi::Buffer*>(buffers.items[taken++]);
  require(buffer.rank <= kMaxRank, "a buffer has too many axes");
  View view;
  view.data = static_cast<char*>(buffer.data), view.dtype = dtype_of(buffer.type),
  view.rank = int(buffer.rank);
  int64_t stride = 1;
  for (int axis = view.rank - 1; axis >= 0; stride *= view.shape[axis--])
    view.shape[axis] = buffer.shape[axis], view.strides[axis] = stride;
  require(stride && view.data, "a buffer is empty");
  return view;
}

void Frame::require_all_taken() const {
  require(arguments_taken_ == frame_.arguments.count && results_taken_ == frame_.results.count,
          "there are too many buffers");
}

std::vector<double> Frame::numbers(std::string_view name) const {
  const abi::Attributes& attributes = frame_.attributes;
  for (int64_t index = 0; index < attributes.count; ++index) {
    if (name != std::string_view(attributes.names[index]->data, attributes.names[index]->length)) continue;
    const auto* array = static_cast<const abi::Array*>(attributes.items[index]);
    require(attributes.kinds[index] == abi::kArrayAttribute && array->type == abi::kF64,
            "an attribute is not an array of float64");
    const auto* first = static_cast<const double*>(array->data);
    return {first, first + array->count};
  }
  throw std::invalid_argument("an attribute is missing");
}

int Frame::integer(std::string_view name) const {
  const std::vector<double> found = numbers(name);
  require(found.size() == 1 && found[0] >= 0 && found[0] <= kMaxRank, "an attribute is out of range");
  return int(found[0]);
}

bool Frame::succeeded(abi::Error* error) const {
  abi::OldError old{{sizeof old, nullptr}, error};
  if (error) frame_.api->destroy_error(&old);
  return !error;
}

// XLA runs a small program on the calling thread, and may then have no pool.
int Frame::threads() const {
  int64_t count = 1;
  abi::CountThreads question{{sizeof question, nullptr}, frame_.context, &count};
  return succeeded(frame_.api->count_threads(&question)) ? int(std::max<int64_t>(count, 1)) : 1;
}

bool Frame::schedule(void (*work)(void*), void* data) noexcept {
  abi::Schedule request{{sizeof request, nullptr}, frame_.context, work, data};
  return succeeded(frame_.api->schedule(&request));
}

abi::Error* handle(abi::CallFrame* call, void (*body)(Frame&)) noexcept {
  for (abi::Extension* extension = call->header.extension; extension; extension = extension->next) {
    if (extension->type != abi::kMetadataExtension) continue;
    abi::Metadata& metadata = *reinterpret_cast<abi::MetadataExtension*>(extension)->metadata;
    metadata.version = {{sizeof(abi::Version), nullptr}, abi::kMajor, abi::kMinor};
    metadata.traits = 0, metadata.state_type = 0;
    return nullptr;
  }
  try {
    require(call->stage == abi::kExecuteStage, "the handler serves only the stage of execution");
    Frame frame(*call);
    body(frame);
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return make_error(*call, abi::kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    return make_error(*call, abi::kResourceExhausted, "a kernel ran out of memory");
  } catch (const std::exception& error) {
    return make_error(*call, abi::kInternal, error.what());
  }
}

}  // namespace gridtruth::xla
