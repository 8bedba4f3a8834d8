// A plug-in for QEMU 7 or 8. At each read of standard input, it prints how many
// instructions have run since the last. Debian ships no header for plug-ins.

#include <atomic>
#include <cinttypes>
#include <cstddef>
#include <cstdint>
#include <cstdio>

// NOLINTBEGIN(readability-identifier-naming,performance-no-int-to-ptr): QEMU's.
extern "C" {
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
                                           void (*)(uint64_t, void* block));
void qemu_plugin_register_vcpu_tb_exec_cb(void* block,
                                          void (*)(unsigned, void* data),
                                          int flags, void* data);
void qemu_plugin_register_vcpu_syscall_cb(
    uint64_t id, void (*)(uint64_t, unsigned, int64_t number, uint64_t first));
size_t qemu_plugin_tb_n_insns(const void* block);

int qemu_plugin_version = 1;

int qemu_plugin_install(uint64_t id) {
  static std::atomic<uint64_t> count = 0;
  qemu_plugin_register_vcpu_tb_trans_cb(id, [](uint64_t, void* block) {
    qemu_plugin_register_vcpu_tb_exec_cb(
        block,
        [](unsigned, void* size) { count += reinterpret_cast<size_t>(size); },
        0, reinterpret_cast<void*>(qemu_plugin_tb_n_insns(block)));
  });
  qemu_plugin_register_vcpu_syscall_cb(id, [](uint64_t, unsigned,
                                              int64_t number, uint64_t file) {
    constexpr int64_t kReadOnArm = 63;
    if (number == kReadOnArm && file == 0)
      std::fprintf(stderr, "instructions: %" PRIu64 "\n", count.exchange(0));
  });
  return 0;
}
}
// NOLINTEND(readability-identifier-naming,performance-no-int-to-ptr)
