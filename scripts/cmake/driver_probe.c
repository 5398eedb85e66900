/* Prints the newest major version of CUDA that the NVIDIA driver runs. Fails without a driver. */
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*get_version)(int *) = driver ? (int (*)(int *))dlsym(driver, "cuDriverGetVersion") : NULL;
    int version = 0;
    if (!get_version || get_version(&version) != 0 || version == 0)
        return 1;
    printf("%d\n", version / 1000);
    return 0;
}
