import os
import resource

import jax.numpy as jnp

from tests.faults.fault import fault

MATMUL = "test_sparse_matmul.py::test_matmul"


def crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()


@fault(
    "csr_matvec csr_matmat", "jax-ml/jax/pull/28635", f"{MATMUL}[CSC-complex64-5x8-columns=3-same]"
)
def csc_complex64_gives_nan(real, data, *operands, transpose, **_):
    product = real(data, *operands)
    return product.at[-1].set(jnp.nan) if transpose and data.dtype == "complex64" else product


@fault("csr_matvec", "jax-ml/jax/pull/34610", f"{MATMUL}[CSC-float32-5x8-columns=0-same]", "crash")
def transposed_matvec_crashes(real, *operands, transpose, **_):
    return crash() if transpose else real(*operands)


@fault(
    "csr_matvec",
    "ROCm/rocm-libraries/issues/4803",
    "test_sparse_matmul.py::test_structure[CSR-complex128-transposed-columns=0-random]",
    "NotImplementedError",
)
def transposed_matvec_is_missing(real, *operands, transpose, **_):
    if transpose:
        raise NotImplementedError("HIPSPARSE_STATUS_NOT_SUPPORTED")
    return real(*operands)


@fault(
    "csr_matvec",
    "ROCm/rocSPARSE/issues/234",
    "test_sparse_matmul.py::test_no_entries_in_vendor_library[CSR-float64-5x8-columns=0]",
)
def empty_matrix_leaves_output_unwritten(real, data, *operands, **_):
    return real(data, *operands) + (0 if data.size else jnp.nan)


@fault(
    "coo_matmat",
    "jax-ml/jax/issues/7533",
    "test_sparse_matmul.py::test_operand_transposed_inside_jit[COO-float32-6x6]",
)
def operand_is_read_in_the_wrong_order(real, data, row, col, operand, **_):
    return real(data, row, col, operand.T.reshape(operand.shape))
