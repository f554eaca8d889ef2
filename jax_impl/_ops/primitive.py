"""Defines a JAX primitive from plain functions of arrays, with what all of ours have in common."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jax_impl._ops import sharding
from jax_impl._ops.sharding import Signature

# Takes the operands, of which any may be None, and the parameters as keywords. Returns a list of arrays.
Program = Callable[..., Sequence[Array]]


class Operation:
    """A primitive whose operands may be None. In its rules, a tangent or cotangent of 0 is None as well."""

    def __init__(self, name: str, signature: Callable[..., Signature]) -> None:
        self.signature, self.primitive = signature, Primitive(f"gridtruth_{name}")
        self.primitive.multiple_results = True
        self.primitive.def_impl(partial(xla.apply_primitive, self.primitive))
        self.primitive.def_abstract_eval(_spreading(self._result_types))
        sharding.lower_with_devices(self.primitive)

    def __call__(self, *operands: Array | None, **params: Any) -> list[Array]:
        given = tuple(operand is not None for operand in operands)
        return self.primitive.bind(*sharding.varying_alike(_present(operands)), given=given, **params)

    def _result_types(self, *avals: Any, **params: Any) -> list[Any]:
        return sharding.result_types(self.signature(*avals, **params), _present(avals))

    def lower_to(self, program: Program) -> None:
        """Sets the program for every device."""
        mlir.register_lowering(self.primitive, mlir.lower_fun(_spreading(program), multiple_results=True))

    def lower_to_kernel(self, kernel: Program, reference: Program) -> None:
        """Sets the program for a CPU, and that for wherever the kernel must not or cannot run."""

        def on_cpu(context: Any, *values: Any, given: tuple[bool, ...], **params: Any) -> Any:
            avals, program = context.avals_in, None
            plain = all(isinstance(n, int) and n > 0 for aval in avals for n in aval.shape)
            if plain and not context.module_context.lowering_parameters.for_export:
                signature = self.signature(*_spread(avals, given), **params)
                local = partial(_spreading(kernel), given=given, **params)
                program = sharding.on_each_device(local, signature, context)
            program = program or partial(_spreading(reference), given=given, **params)
            return mlir.lower_fun(program, multiple_results=True)(context, *values)

        self.lower_to(reference)
        mlir.register_lowering(self.primitive, on_cpu, platform="cpu")

    def define_batching(self, rule: Callable[..., Sequence[Array]]) -> None:
        """The rule is given operands with the mapped axis first, at length 1 where it is not mapped."""

        def batch(arrays: Sequence[Array], axes: Sequence[int | None], **params: Any) -> Any:
            pairs = zip(arrays, axes, strict=True)
            moved = [array[None] if axis is None else jnp.moveaxis(array, axis, 0) for array, axis in pairs]
            results = _spreading(rule)(*moved, **params)
            return results, [0] * len(results)

        batching.primitive_batchers[self.primitive] = batch

    def define_jvp(self, rule: Callable[..., tuple[Sequence[Array], Sequence[Array | None]]]) -> None:
        def jvp(primals: Any, tangents: Any, *, given: tuple[bool, ...], **params: Any) -> Any:
            results, moved = rule(_spread(primals, given), _spread(_nonzero(tangents), given), **params)
            zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
            return results, [zero if t is None else t for zero, t in zip(zeros, moved, strict=True)]

        ad.primitive_jvps[self.primitive] = jvp

    def differentiate_as(self, program: Program) -> None:
        """Takes the derivatives from a program that gives the same results."""

        def rule(primals: Sequence[Array | None], tangents: Sequence[Array | None], **params: Any) -> Any:
            def of_varied(varied: Sequence[Array | None]) -> Sequence[Array]:
                return program(
                    *(p if v is None else v for p, v in zip(primals, varied, strict=True)), **params
                )

            varied = [None if t is None else p for p, t in zip(primals, tangents, strict=True)]
            return jax.jvp(of_varied, (varied,), (list(tangents),))

        self.define_jvp(rule)

    def define_transpose(self, linear: Sequence[int], rule: Callable[..., Sequence[Array | None]]) -> None:
        """The rule gives a cotangent for each operand in `linear`, at any batch that sums to its own."""

        def transpose(cotangents: Any, *arrays: Any, given: tuple[bool, ...], **params: Any) -> Any:
            operands, cotangents = _spread(arrays, given), _nonzero(cotangents)
            wanted = [index for index, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
            if not set(wanted) <= set(linear):
                raise NotImplementedError(f"{self.primitive} is not linear in all that is being transposed")
            if not _present(cotangents):
                return [None] * len(arrays)
            found = dict(zip(linear, rule(cotangents, *operands, **params), strict=True))
            return [
                _fit(found[index], operand.aval) if index in wanted else None
                for index, operand in enumerate(operands)
                if given[index]
            ]

        ad.primitive_transposes[self.primitive] = transpose


def _fit(cotangent: Array | None, aval: Any) -> Array | None:
    """Undoes the sharing of an operand, and gives its cotangent its type."""
    if cotangent is None:
        return None
    shared = [axis for axis, n in enumerate(aval.shape) if n == 1 and cotangent.shape[axis] != 1]
    total = cotangent.sum(shared, keepdims=True) if shared else cotangent
    return sharding.split_as(jnp.broadcast_to(total.astype(aval.dtype), aval.shape), aval)


def _nonzero(tangents: Sequence[Any]) -> list[Array | None]:
    return [None if isinstance(t, ad.Zero) or t.dtype == jax.dtypes.float0 else t for t in tangents]


def _present(operands: Sequence[Any]) -> list[Any]:
    return [operand for operand in operands if operand is not None]


def _spread(present: Sequence[Any], given: Sequence[bool]) -> list[Any]:
    """Puts back the operands that are None."""
    rest = iter(present)
    return [next(rest) if is_given else None for is_given in given]


def _spreading(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *present, given, **params: function(*_spread(present, given), **params)
