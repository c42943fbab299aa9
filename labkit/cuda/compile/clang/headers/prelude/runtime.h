// The usual calls of CUDA's runtime, so that a program's host code compiles. It never runs.
enum cudaError { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation };
enum cudaMemcpyKind {
  cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};
enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout
};
using cudaError_t = cudaError;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem, sharedMemPerBlock, sharedMemPerBlockOptin, sharedMemPerMultiprocessor;
  int major, minor, multiProcessorCount, warpSize, regsPerBlock, l2CacheSize, memoryBusWidth;
  int maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3];
};

// clang turns <<<...>>> into one of these.
extern "C" int cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = 0);
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, cudaStream_t = 0);

const char* cudaGetErrorString(cudaError_t);
const char* cudaGetErrorName(cudaError_t);
#define LABKIT_HOST_CALL(name) template <class... Any> cudaError_t cuda##name(Any&&...);
LABKIT_HOST_CALL(Malloc) LABKIT_HOST_CALL(MallocManaged) LABKIT_HOST_CALL(MallocHost)
LABKIT_HOST_CALL(MallocAsync) LABKIT_HOST_CALL(MallocPitch)
LABKIT_HOST_CALL(Free) LABKIT_HOST_CALL(FreeHost) LABKIT_HOST_CALL(FreeAsync)
LABKIT_HOST_CALL(Memcpy) LABKIT_HOST_CALL(MemcpyAsync) LABKIT_HOST_CALL(Memcpy2D)
LABKIT_HOST_CALL(MemcpyToSymbol) LABKIT_HOST_CALL(MemcpyFromSymbol)
LABKIT_HOST_CALL(Memset) LABKIT_HOST_CALL(MemsetAsync) LABKIT_HOST_CALL(MemGetInfo)
LABKIT_HOST_CALL(GetLastError) LABKIT_HOST_CALL(PeekAtLastError)
LABKIT_HOST_CALL(DeviceSynchronize) LABKIT_HOST_CALL(DeviceReset)
LABKIT_HOST_CALL(GetDevice) LABKIT_HOST_CALL(SetDevice) LABKIT_HOST_CALL(GetDeviceCount)
LABKIT_HOST_CALL(GetDeviceProperties) LABKIT_HOST_CALL(FuncSetAttribute)
LABKIT_HOST_CALL(StreamCreate) LABKIT_HOST_CALL(StreamSynchronize) LABKIT_HOST_CALL(StreamDestroy)
LABKIT_HOST_CALL(EventCreate) LABKIT_HOST_CALL(EventRecord) LABKIT_HOST_CALL(EventSynchronize)
LABKIT_HOST_CALL(EventElapsedTime) LABKIT_HOST_CALL(EventDestroy)
