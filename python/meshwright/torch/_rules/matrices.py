"""Factorisations and solvers, which split by their batch, and other ops on whole rows."""

from typing import Any

from .base import OpRule, Slot, aten, rule_for

# For each operand, the number of its dimensions after the batch.
_CORES = {
    aten._linalg_det.default: (2,),
    aten._linalg_eigh.default: (2,),
    aten._linalg_eigvals.default: (2,),
    aten._linalg_slogdet.default: (2,),
    aten._linalg_solve_ex.default: (2, 2),
    aten._linalg_svd.default: (2,),
    aten.cholesky_inverse.default: (2,),
    aten.cholesky_solve.default: (2, 2),
    aten.geqrf.default: (2,),
    aten.linalg_cholesky_ex.default: (2,),
    aten.linalg_eig.default: (2,),
    aten.linalg_householder_product.default: (2, 1),
    aten.linalg_inv_ex.default: (2,),
    aten.linalg_ldl_factor_ex.default: (2,),
    aten.linalg_ldl_solve.default: (2, 1, 2),
    aten.linalg_lu.default: (2,),
    aten.linalg_lu_factor_ex.default: (2,),
    aten.linalg_lu_solve.default: (2, 1, 2),
    aten.linalg_matrix_exp.default: (2,),
    aten.linalg_matrix_sqrth.default: (2,),
    aten.linalg_polar.default: (2,),
    aten.linalg_qr.default: (2,),
    aten.linalg_solve_triangular.default: (2, 2),
    aten.lu_unpack.default: (2, 1),
    aten.ormqr.default: (2, 1, 2),
    aten.triangular_solve.default: (2, 2),
}


@rule_for(*_CORES)
def _batch_of_matrices(rule: OpRule, *_: Any, **__: Any) -> None:
    """Only where nothing is broadcast: solvers tell vectors from matrices by their shapes."""
    cores = zip(rule.operands, _CORES[rule.target], strict=True)
    batch, *others = {slot.shape[:-count] for slot, count in cores}
    if not others and all(0 not in slot.shape for slot in rule.operands):
        # A result that was not asked for is empty.
        rule.add_leading(len(batch), *(slot for slot in rule.slots if 0 not in slot.shape))


@rule_for(aten._cdist_forward.default)
def _distances(rule: OpRule, *_: Any) -> None:
    rule.add_equation("...pm,...rm->...pr", whole="m")


@rule_for(aten._cdist_backward.default)
def _distances_backward(rule: OpRule, *_: Any) -> None:
    rule.add_equation("...pr,...pm,...rm,...pr->...pm", whole="m")


@rule_for(aten._fft_c2c.default, aten._fft_c2r.default, aten._fft_r2c.default)
def _transform(rule: OpRule, x: Slot, dims: list[int], *_: Any) -> None:
    rule.add_broadcast(*rule.slots, but=x.wrap(dims))


@rule_for(aten.renorm.default)
def _renorm(rule: OpRule, x: Slot, _: Any, dim: int, __: Any) -> None:
    rule.add(x[dim], rule.result[dim])
