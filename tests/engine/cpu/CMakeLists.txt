find_package(hwy CONFIG REQUIRED)

inferry_test(cpu_test DIRS . LIBS engine_test_support inferry_cpu hwy::hwy)

# oneDNN has other kernels and layouts for processors without AVX-512.
add_test(NAME cpu_test_avx2 COMMAND cpu_test --gtest_filter=Conv.*:MatMul.*)
set_tests_properties(cpu_test_avx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
