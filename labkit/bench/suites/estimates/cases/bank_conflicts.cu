// Bank conflicts: the lanes of a warp ask one bank of shared memory for different words.

// Blocks of 32 x 8, and n is a multiple of 32.
__global__ void transpose_unpadded(const float* x, float* y, int n) {
  __shared__ float tile[32][32];
  const int left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int row = threadIdx.y; row < 32; row += 8) {
    tile[row][threadIdx.x] = x[(top + row) * n + left + threadIdx.x];
  }
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8) {
    y[(left + row) * n + top + threadIdx.x] = tile[threadIdx.x][row];
  }
}

// The Walsh-Hadamard transform of each 1,024 values, in radix-4 steps by 256 threads.
__global__ void hadamard(const float* x, float* y) {
  __shared__ float v[1024];
  for (int i = threadIdx.x; i < 1024; i += 256) v[i] = x[blockIdx.x * 1024 + i];
  for (int stride = 1; stride < 1024; stride *= 4) {
    __syncthreads();
    const int low = threadIdx.x & (stride - 1), at = 4 * (threadIdx.x - low) + low;
    const float a = v[at], b = v[at + stride], c = v[at + 2 * stride], d = v[at + 3 * stride];
    v[at] = (a + b) + (c + d);
    v[at + stride] = (a - b) + (c - d);
    v[at + 2 * stride] = (a + b) - (c + d);
    v[at + 3 * stride] = (a - b) - (c - d);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 1024; i += 256) y[blockIdx.x * 1024 + i] = v[i];
}

// Each of 128 threads counts 16 kinds of value in its own row of counters.
__global__ void private_counters(const unsigned char* kinds, int* counts, int each) {
  __shared__ int counters[128][16];
  for (int kind = 0; kind < 16; ++kind) counters[threadIdx.x][kind] = 0;
  for (int j = 0; j < each; ++j) {
    ++counters[threadIdx.x][kinds[(blockIdx.x * each + j) * 128 + threadIdx.x]];
  }
  __syncthreads();
  if (threadIdx.x >= 16) return;
  int count = 0;
  for (int row = 0; row < 128; ++row) count += counters[row][threadIdx.x];
  counts[blockIdx.x * 16 + threadIdx.x] = count;
}

// Each of 256 threads checks one message by a table. The messages are interleaved by words.
__global__ void table_checksum(const unsigned* table, const unsigned* messages, unsigned* sums,
                               int words) {
  __shared__ unsigned entries[256];
  entries[threadIdx.x] = table[threadIdx.x];
  __syncthreads();
  const int i = blockIdx.x * 256 + threadIdx.x, n = gridDim.x * 256;
  unsigned sum = 0;
  for (int word = 0; word < words; ++word) {
    sum ^= messages[word * n + i];
    for (int byte = 0; byte < 4; ++byte) sum = entries[sum & 255] ^ (sum >> 8);
  }
  sums[i] = sum;
}
