// One mma.sync on registers that the host has filled.
// The kernel knows no layout: thread t just takes the t-th few words. So the product is right only
// if the host dealt the matrices out as the hardware expects.
//
// -DINSTRUCTION is the PTX instruction, in quotes. A_WORDS, B_WORDS and C_WORDS count registers.
#include "common/types.cuh"

extern "C" __global__ void run_mma(const uint32_t* a_words, const uint32_t* b_words,
                                   uint32_t* c_words) {
  const uint32_t* a = a_words + threadIdx.x * A_WORDS;
  const uint32_t* b = b_words + threadIdx.x * B_WORDS;
  uint32_t c[C_WORDS] = {};  // all zero bits are 0 as an integer and as a float

#if A_WORDS == 1 && B_WORDS == 1 && C_WORDS == 2
  asm(INSTRUCTION " {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+r"(c[0]), "+r"(c[1])
      : "r"(a[0]), "r"(b[0]));
#elif A_WORDS == 2 && B_WORDS == 1 && C_WORDS == 4
  asm(INSTRUCTION " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(b[0]));
#elif A_WORDS == 4 && B_WORDS == 2 && C_WORDS == 4
  asm(INSTRUCTION " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#error "No mma.sync takes these numbers of registers."
#endif

  for (int word = 0; word < C_WORDS; ++word) c_words[threadIdx.x * C_WORDS + word] = c[word];
}
