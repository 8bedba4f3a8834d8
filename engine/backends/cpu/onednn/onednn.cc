#include "engine/backends/cpu/onednn/onednn.h"

#include <oneapi/dnnl/dnnl_debug.h>

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <string_view>

#include "engine/backends/cpu/onednn/versions.h"
#include "engine/backends/cpu/subnormals.h"
#include "engine/backends/cpu/tasks.h"
#include "engine/base/ledger.h"
#include "engine/base/status.h"

// Declared here because Clang's tools cannot read GCC's <omp.h>.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void omp_set_num_threads(int threads);

namespace inferry::cpu::onednn {
namespace {

using Desc = std::shared_ptr<const RawDesc>;

template <auto kDestroy>
struct Destroyer {
  template <typename T>
  void operator()(T* handle) const {
    kDestroy(handle);
  }
};

template <typename T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroyer<kDestroy>>;

using Primitive = Owned<dnnl_primitive, dnnl_primitive_destroy>;

absl::Status Check(dnnl_status_t status, const char* action) {
  if (status == dnnl_success) return absl::OkStatus();
  return {
      status == dnnl_out_of_memory ? absl::StatusCode::kResourceExhausted
                                   : absl::StatusCode::kInternal,
      absl::StrCat("oneDNN cannot ", action, ": ", dnnl_status2str(status))};
}

// Null on failure, which every call that takes it reports.
dnnl_engine_t Engine() {
  static auto* const kEngine = [] {
    // Code must go when the plans that hold it do.
    dnnl_set_primitive_cache_capacity(0);
    dnnl_engine_t engine = nullptr;
    dnnl_engine_create(&engine, dnnl_cpu, 0);
    return engine;
  }();
  return kEngine;
}

// Every thread calls this before oneDNN, which would otherwise start a team of
// OpenMP threads for it.
dnnl_stream_t EnterThread() {
  thread_local Owned<dnnl_stream, dnnl_stream_destroy> stream;
  if (stream == nullptr) {
    omp_set_num_threads(1);
    dnnl_stream_t created = nullptr;
    dnnl_stream_create(&created, Engine(), dnnl_stream_default_flags);
    stream.reset(created);
  }
  return stream.get();
}

struct Argument {
  int role;
  const RawDesc* desc;
  const void* data;
};

// oneDNN's wrappers around the buffers of one primitive. Making them costs as
// much as a small convolution, so they are kept and pointed at new buffers.
class Call {
 public:
  // `arguments` differ from the last call's only in their data.
  absl::Status Execute(const Primitive& primitive,
                       std::initializer_list<Argument> arguments) {
    dnnl_stream_t stream = EnterThread();
    std::array<dnnl_exec_arg_t, kMaxArguments> list;
    int count = 0;
    for (const auto& [role, desc, data] : arguments) {
      if (data == nullptr) continue;
      auto& memory = memories_[count];
      if (memory == nullptr) {
        dnnl_memory_t created = nullptr;
        RETURN_IF_ERROR(
            Check(dnnl_memory_create(&created, desc, Engine(), nullptr),
                  "wrap a buffer"));
        memory.reset(created);
      }
      RETURN_IF_ERROR(Check(
          dnnl_memory_set_data_handle(memory.get(), const_cast<void*>(data)),
          "take a buffer"));
      list[count++] = {role, memory.get()};
    }
    return Check(
        dnnl_primitive_execute(primitive.get(), stream, count, list.data()),
        "run a primitive");
  }

 private:
  static constexpr int kMaxArguments = 5;

  std::array<Owned<dnnl_memory, dnnl_memory_destroy>, kMaxArguments> memories_;
};

// This thread's Call for the convolution numbered `id`.
Call& CallFor(uint64_t id) {
  thread_local std::array<std::pair<uint64_t, Call>, 128> calls;
  thread_local std::chrono::steady_clock::time_point emptied;
  auto& entry = calls[id % calls.size()];
  if (entry.first == id) return entry.second;
  // Else a thread that seldom runs would slowly fill up with those of plans
  // that are long gone.
  if (const auto now = std::chrono::steady_clock::now();
      now - emptied > Ledger::kIdleTime) {
    calls = {};
    emptied = now;
  }
  entry = {id, Call()};
  return entry.second;
}

uint64_t NextId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

absl::StatusOr<Primitive> Compile(const_dnnl_primitive_desc_t description) {
  dnnl_primitive_t primitive = nullptr;
  RETURN_IF_ERROR(
      Check(dnnl_primitive_create(&primitive, description), "generate code"));
  return Primitive(primitive);
}

absl::StatusOr<Primitive> CompileReorder(const RawDesc* from,
                                         const RawDesc* to) {
  dnnl_primitive_desc_t raw = nullptr;
  RETURN_IF_ERROR(Check(dnnl_reorder_primitive_desc_create(
                            &raw, from, Engine(), to, Engine(), nullptr),
                        "convert a tensor"));
  const Owned<dnnl_primitive_desc, dnnl_primitive_desc_destroy> owner(raw);
  return Compile(raw);
}

Desc DescOf(const Shape& dims, DType dtype, dnnl_format_tag_t tag) {
  dnnl_data_type_t type = dnnl_f32;
  if (dtype != DType::kF32) type = dtype == DType::kF16 ? dnnl_f16 : dnnl_bf16;
  return MakeDesc(static_cast<int>(dims.size()), dims.data(), type, tag);
}

Desc MapDesc(const ConvShape& shape, int64_t channels,
             int64_t WindowAxis::* size, DType dtype = DType::kF32) {
  constexpr std::array kTags = {dnnl_nwc, dnnl_nhwc, dnnl_ndhwc};
  Shape dims = {1, channels};
  for (const WindowAxis& axis : shape.axes) dims.push_back(axis.*size);
  return DescOf(dims, dtype, kTags[shape.axes.size() - 1]);
}

Desc FilterDesc(const ConvShape& shape, DType dtype, dnnl_format_tag_t tag) {
  Shape dims = {shape.outputs / shape.groups, shape.channels / shape.groups};
  if (shape.groups > 1) dims.insert(dims.begin(), shape.groups);
  for (const WindowAxis& axis : shape.axes) dims.push_back(axis.size);
  return DescOf(dims, dtype, tag);
}

const RawDesc* Raw(const std::shared_ptr<const void>& desc) {
  return static_cast<const RawDesc*>(desc.get());
}

}  // namespace

bool MultipliesNatively(DType half) {
  const std::optional<dnnl_cpu_isa_t> needed =
      half == DType::kF16 ? kF16Instructions : dnnl_cpu_isa_avx512_core_bf16;
  // Each set's number holds the bits of those that it includes.
  return needed && (dnnl_get_effective_cpu_isa() & *needed) == *needed;
}

absl::StatusOr<FilterLayout> FilterLayout::Plain(const ConvShape& shape) {
  constexpr std::array kTags = {dnnl_owi, dnnl_ohwi, dnnl_odhwi};
  constexpr std::array kGroupedTags = {dnnl_abdc, dnnl_abdec, dnnl_abdefc};
  Desc desc = FilterDesc(
      shape, DType::kF32,
      (shape.groups > 1 ? kGroupedTags : kTags)[shape.axes.size() - 1]);
  if (desc == nullptr) return Check(dnnl_invalid_arguments, "describe filters");
  return FilterLayout(std::move(desc));
}

bool FilterLayout::operator==(const FilterLayout& other) const {
  return dnnl_memory_desc_equal(Raw(desc_), Raw(other.desc_)) != 0;
}

size_t FilterLayout::bytes() const {
  return dnnl_memory_desc_get_size(Raw(desc_));
}

absl::Status FilterLayout::Convert(const FilterLayout& from_layout,
                                   int64_t count, const std::byte* from,
                                   size_t from_step, std::byte* to,
                                   size_t to_step) const {
  EnterThread();
  ASSIGN_OR_RETURN(const Primitive reorder,
                   CompileReorder(Raw(from_layout.desc_), Raw(desc_)));
  Call call;
  for (int64_t i = 0; i < count; ++i) {
    RETURN_IF_ERROR(call.Execute(
        reorder, {{DNNL_ARG_FROM, Raw(from_layout.desc_), from + i * from_step},
                  {DNNL_ARG_TO, Raw(desc_), to + i * to_step}}));
  }
  return absl::OkStatus();
}

struct Conv::Parts {
  uint64_t id = NextId();
  std::shared_ptr<dnnl_primitive_desc> description;
  Primitive primitive;
  bool pointwise = false;
  size_t scratch_bytes = 0;
  // For 16-bit factors: rounds the input into the scratch, at `rounded_at`.
  uint64_t rounding_id = NextId();
  Primitive rounding;
  Desc unrounded;
  size_t rounded_at = 0;
  // These point into `description`.
  std::string_view implementation;
  const RawDesc* x = nullptr;
  const RawDesc* filters = nullptr;
  const RawDesc* bias = nullptr;
  const RawDesc* y = nullptr;
  const RawDesc* scratch = nullptr;
};

Conv::Conv(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Conv::~Conv() = default;

absl::StatusOr<std::shared_ptr<const Conv>> Conv::Create(
    const ConvShape& shape) {
  EnterThread();
  dnnl_dims_t strides = {};
  dnnl_dims_t gaps = {};
  dnnl_dims_t before = {};
  dnnl_dims_t after = {};
  for (size_t i = 0; i < shape.axes.size(); ++i) {
    strides[i] = shape.axes[i].stride;
    gaps[i] = shape.axes[i].dilation - 1;
    before[i] = shape.axes[i].before;
    after[i] = shape.axes[i].after;
  }
  const Desc x =
      MapDesc(shape, shape.channels, &WindowAxis::input, shape.factors);
  const Desc filters = FilterDesc(shape, shape.factors, dnnl_format_tag_any);
  const Desc bias = DescOf({shape.outputs}, DType::kF32, dnnl_x);
  const Desc y = MapDesc(shape, shape.outputs, &WindowAxis::output);
  if (!x || !filters || !bias || !y)
    return Check(dnnl_invalid_arguments, "describe a convolution");

  dnnl_primitive_attr_t attributes = nullptr;
  RETURN_IF_ERROR(
      Check(dnnl_primitive_attr_create(&attributes), "make attributes"));
  const Owned<dnnl_primitive_attr, dnnl_primitive_attr_destroy> owner(
      attributes);
  // Otherwise runs that overlap would share one scratchpad.
  RETURN_IF_ERROR(Check(dnnl_primitive_attr_set_scratchpad_mode(
                            attributes, dnnl_scratchpad_mode_user),
                        "take our scratchpad"));
  dnnl_primitive_desc_t raw = nullptr;
  RETURN_IF_ERROR(
      Check(DescribeConv(&raw, Engine(), attributes, x.get(), filters.get(),
                         bias.get(), y.get(), strides, gaps, before, after),
            "plan a convolution"));

  auto parts = std::make_unique<Parts>();
  parts->description.reset(raw, dnnl_primitive_desc_destroy);
  const char* name = "";
  dnnl_primitive_desc_query(raw, dnnl_query_impl_info_str, 0,
                            static_cast<void*>(&name));
  parts->implementation = name;
  parts->pointwise = ProductOf(&WindowAxis::size, shape.axes) == 1;
  parts->x = dnnl_primitive_desc_query_md(raw, dnnl_query_src_md, 0);
  parts->filters = dnnl_primitive_desc_query_md(raw, dnnl_query_weights_md, 0);
  parts->bias = dnnl_primitive_desc_query_md(raw, dnnl_query_weights_md, 1);
  parts->y = dnnl_primitive_desc_query_md(raw, dnnl_query_dst_md, 0);
  parts->scratch =
      dnnl_primitive_desc_query_md(raw, dnnl_query_scratchpad_md, 0);
  parts->scratch_bytes = dnnl_memory_desc_get_size(parts->scratch);
  ASSIGN_OR_RETURN(parts->primitive, Compile(raw));
  if (shape.factors != DType::kF32) {
    parts->unrounded = MapDesc(shape, shape.channels, &WindowAxis::input);
    ASSIGN_OR_RETURN(parts->rounding,
                     CompileReorder(parts->unrounded.get(), parts->x));
    parts->rounded_at = AlignUp(parts->scratch_bytes);
  }
  return std::shared_ptr<const Conv>(new Conv(std::move(parts)));
}

absl::StatusOr<std::shared_ptr<const Conv>> Conv::Get(const ConvShape& shape) {
  struct Registry {
    std::mutex mutex;
    std::map<ConvShape, std::weak_ptr<const Conv>> convs;
  };
  static auto* const kRegistry = new Registry();
  {
    const std::lock_guard lock(kRegistry->mutex);
    if (auto conv = kRegistry->convs[shape].lock()) return conv;
  }
  // Unlocked, so that generating code holds up no other plan.
  ASSIGN_OR_RETURN(std::shared_ptr<const Conv> conv, Create(shape));
  const std::lock_guard lock(kRegistry->mutex);
  std::erase_if(kRegistry->convs,
                [](const auto& entry) { return entry.second.expired(); });
  kRegistry->convs[shape] = conv;
  return conv;
}

FilterLayout Conv::filter_layout() const {
  return FilterLayout({parts_->description, parts_->filters});
}

bool Conv::layout_follows_size() const {
  return parts_->implementation.starts_with("brg");
}

bool Conv::is_direct() const {
  return parts_->implementation.starts_with("brg") ||
         parts_->implementation.starts_with("jit");
}

size_t Conv::code_bytes() const {
  // From the growth of the resident set. The "brg" kernels come in variants for
  // each edge of the map.
  return (layout_follows_size() && !parts_->pointwise ? 128 : 40) << 10;
}

size_t Conv::scratch_bytes() const {
  return parts_->rounding
             ? parts_->rounded_at + dnnl_memory_desc_get_size(parts_->x)
             : parts_->scratch_bytes;
}

absl::Status Conv::Run(const float* x, const std::byte* filters,
                       const float* bias, float* y, std::byte* scratch) const {
  const Parts& parts = *parts_;
  [[maybe_unused]] const SubnormalsAsZero mode;
  const void* input = x;
  if (parts.rounding) {
    input = scratch + parts.rounded_at;
    RETURN_IF_ERROR(
        CallFor(parts.rounding_id)
            .Execute(parts.rounding, {{DNNL_ARG_FROM, parts.unrounded.get(), x},
                                      {DNNL_ARG_TO, parts.x, input}}));
  }
  return CallFor(parts.id).Execute(
      parts.primitive, {{DNNL_ARG_SRC, parts.x, input},
                        {DNNL_ARG_WEIGHTS, parts.filters, filters},
                        {DNNL_ARG_BIAS, parts.bias, bias},
                        {DNNL_ARG_DST, parts.y, y},
                        {DNNL_ARG_SCRATCHPAD, parts.scratch,
                         parts.scratch_bytes > 0 ? scratch : nullptr}});
}

absl::Status Multiply(int64_t rows, int64_t columns, int64_t depth,
                      const float* a, const float* b, float* c,
                      int64_t stride) {
  EnterThread();
  [[maybe_unused]] const SubnormalsAsZero mode;
  return Check(dnnl_sgemm('N', 'N', rows, columns, depth, 1, a, depth, b,
                          stride, 0, c, stride),
               "multiply matrices");
}

}  // namespace inferry::cpu::onednn
