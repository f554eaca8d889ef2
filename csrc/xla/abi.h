// The part of XLA's stable binary interface for foreign functions that we use, at its version 0.3.
//
// jaxlib ships a header for it. Building with that would need jaxlib at build time, and would stamp the
// module with that jaxlib's version, which an older one refuses. tests/jax_kernels/test_binding.py compares
// every offset here with the installed header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gridtruth::xla::abi {

constexpr int kMajor = 0, kMinor = 3;
constexpr int kMetadataExtension = 1, kExecuteStage = 3;
constexpr int kBuffer = 1, kArrayAttribute = 1;
constexpr int kInvalidArgument = 3, kResourceExhausted = 8, kInternal = 13;

enum Type : int { kPred = 1, kS8, kS16, kS32, kS64, kU8, kU16, kU32, kU64, kF16, kF32, kF64, kBF16 = 16 };

struct Error;
struct Context;

struct Extension {
  size_t size;
  int type;
  Extension* next;
};

// Most structures start with this.
struct Header {
  size_t size;
  Extension* extension;
};

struct Version {
  Header header;
  int major, minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
  int64_t state_type;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct Buffer {
  Header header;
  int type;
  void* data;
  int64_t rank;
  int64_t* shape;
};

// The arguments, or the results.
struct Buffers {
  Header header;
  int64_t count;
  int* kinds;
  void** items;
};

struct Text {
  const char* data;
  size_t length;
};

struct Array {
  int type;
  size_t count;
  void* data;
};

struct Attributes {
  Header header;
  int64_t count;
  int* kinds;
  Text** names;
  void** items;
};

struct NewError {
  Header header;
  const char* message;
  int code;
};

struct OldError {
  Header header;
  Error* error;
};

struct Schedule {
  Header header;
  Context* context;
  void (*work)(void*);
  void* data;
};

struct CountThreads {
  Header header;
  Context* context;
  int64_t* count;
};

struct Api {
  Header header;
  Version version;
  const void* internal;
  Error* (*create_error)(NewError*);
  void* get_message;
  void (*destroy_error)(OldError*);
  void* unused[8];
  Error* (*schedule)(Schedule*);
  Error* (*count_threads)(CountThreads*);
};

struct CallFrame {
  Header header;
  const Api* api;
  Context* context;
  int stage;
  Buffers arguments, results;
  Attributes attributes;
};

using Handler = Error*(CallFrame*);

}  // namespace gridtruth::xla::abi
