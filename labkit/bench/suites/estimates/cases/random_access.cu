// Random access: the data says where to read or write.

__global__ void gather(const float* table, const int* indices, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = table[indices[i]];
}

// A block sums one bag of rows, with a thread for each column.
__global__ void embedding_bag(const float* table, const int* bags, float* y, int bag_size) {
  float sum = 0;
  for (int j = 0; j < bag_size; ++j) {
    sum += table[bags[blockIdx.x * bag_size + j] * blockDim.x + threadIdx.x];
  }
  y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// A sparse matrix in ELLPACK form, times a vector.
__global__ void sparse_product(const float* values, const int* columns, const float* x, float* y,
                               int rows, int width) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int j = 0; j < width; ++j) sum += values[j * rows + row] * x[columns[j * rows + row]];
  y[row] = sum;
}

__global__ void binary_search(const int* keys, int count, const int* queries, int* places, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int query = queries[i];
  int low = 0, high = count;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (keys[middle] < query) low = middle + 1;
    else high = middle;
  }
  places[i] = low;
}
