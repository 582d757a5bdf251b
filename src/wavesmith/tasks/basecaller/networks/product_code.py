"""Writing LLVM's code for a small matrix product, whose sums must stay in registers."""

from collections.abc import Callable
from typing import Any

from wavesmith.errors import require_extra

require_extra("nanopore", "numba")

from llvmlite import ir  # noqa: E402
from numba.core import cgutils  # noqa: E402
from numba.extending import intrinsic  # noqa: E402

WORD = ir.IntType(32)
INDEX = ir.IntType(64)
instruction: Callable[[Any], Any] = intrinsic  # its callers pass no typing context


class ProductCode:
    """Of three arrays: inputs, packed weights, and sums. A place counts values of the kind that is loaded or stored."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.inputs, self.packed, self.sums = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )

    def _call(self, name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, operands)

    def _place(self, *numbers: Any) -> Any:
        outer, size, inner = (INDEX(number) if isinstance(number, int) else number for number in numbers)
        return self.builder.add(self.builder.mul(outer, size), inner)

    def _address(self, array: Any, kind: Any, place: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(array.data, kind.as_pointer()), [place])

    def _load(self, array: Any, kind: Any, place: Any) -> Any:
        return self.builder.load(self._address(array, kind, place), align=1)

    def _store(self, total: Any, place: Any) -> None:
        value = self.builder.load(total)
        self.builder.store(value, self._address(self.sums, value.type, place), align=1)

    def _in_every_lane(self, place: Any, vector: Any) -> Any:
        first = self.builder.insert_element(vector(None), self._load(self.inputs, vector.element, place), WORD(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(WORD, vector.count)(None))
