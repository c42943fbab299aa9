// Which operation a kernel applies to each word. Needs OPERATION.
#pragma once

enum class Operation { add, multiply, multiply_add, sum_lanes };
constexpr Operation THE_OPERATION = Operation::OPERATION;
constexpr int THREADS = 256;
