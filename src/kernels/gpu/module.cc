#include <dlfcn.h>

#include "base/error.h"
#include "kernels/gpu/device.h"

namespace longskim::gpu {

const Module& cuda_module() {
  static const Module* const module = [] {
    // The program's run path holds its own folder. The library stays loaded until the end.
    void* library = dlopen("liblongskim_cuda.so", RTLD_NOW | RTLD_LOCAL);
    void* entry = library ? dlsym(library, Module::kEntryPoint) : nullptr;
    if (!entry) {
      throw Error("the CUDA module did not load. It is built where the CUDA toolkit is found ({})",
                  dlerror());
    }
    return reinterpret_cast<const Module* (*)()>(entry)();
  }();
  return *module;
}

}  // namespace longskim::gpu
