"""Tensor maps: the 128-byte descriptions of a matrix that Hopper's TMA copies by."""

import ctypes
from functools import lru_cache

from labkit.cuda.device import enter_context
from labkit.errors import LabkitError

BOX_BYTES = 128  # the widest box that the 128-byte swizzle allows


@lru_cache(maxsize=256)
def encode_tensor_map(
    address: int, rows: int, cols: int, element_bytes: int, box_rows: int
) -> bytes:
    """A map of a dense row-major matrix, whose boxes are `box_rows` by 128 bytes, swizzled.

    The address and the length of a row must be multiples of 16 bytes. A map holds no reference to
    the memory, so one made earlier for the same arguments is still right.
    """
    from cuda.bindings import driver

    enter_context()
    types = driver.CUtensorMapDataType
    data_type = {
        1: types.CU_TENSOR_MAP_DATA_TYPE_UINT8,
        2: types.CU_TENSOR_MAP_DATA_TYPE_UINT16,
        4: types.CU_TENSOR_MAP_DATA_TYPE_UINT32,
    }[element_bytes]
    status, encoded = driver.cuTensorMapEncodeTiled(
        data_type,
        2,
        address,
        [driver.cuuint64_t(cols), driver.cuuint64_t(rows)],
        [driver.cuuint64_t(cols * element_bytes)],
        [driver.cuuint32_t(BOX_BYTES // element_bytes), driver.cuuint32_t(box_rows)],
        [driver.cuuint32_t(1), driver.cuuint32_t(1)],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise LabkitError(f"The driver made no tensor map for {rows} x {cols}: {status.name}.")
    return ctypes.string_at(encoded.getPtr(), 128)
