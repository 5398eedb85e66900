# Installs the C library with its CMake and pkg-config files, and describes the archive.

install(TARGETS ropelab_library EXPORT ropelab DESTINATION lib)
install(FILES src/ropelab.h DESTINATION include)
install(EXPORT ropelab NAMESPACE ropelab:: FILE ropelabConfig.cmake DESTINATION lib/cmake/ropelab)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ropelabConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ropelabConfigVersion.cmake DESTINATION lib/cmake/ropelab)

file(CONFIGURE OUTPUT ropelab.pc @ONLY CONTENT [[
prefix=${pcfiledir}/../..
libdir=${prefix}/lib
includedir=${prefix}/include

Name: ropelab
Description: Rotary position embeddings for CUDA and the CPU
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lropelab
]])
install(FILES ${PROJECT_BINARY_DIR}/ropelab.pc DESTINATION lib/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(flavour cpu)
  if(with_cuda)
    set(flavour cuda${CUDAToolkit_VERSION_MAJOR})
  endif()
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME ropelab-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}-${flavour})
  include(CPack)
endif()
