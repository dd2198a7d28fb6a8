"""Named tuples passed by address in compiled code.

Numba passes a tuple of arrays as about seven arguments for each array. With some 25 arrays, copying them at
each call takes longer than the simulator's own work, and so does compiling it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model
from numba.typed.typedobjectutils import _container_get_data


class Reference(types.Type):
    def __init__(self, target: types.BaseNamedTuple) -> None:
        self.target = target
        super().__init__(name=f"Reference[{target}]")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "Reference", (self.target,)

    def field(self, name: str) -> tuple[int, types.Type]:
        index = self.target.fields.index(name)
        kind = self.target[index]
        return index, Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> types.Type | None:
        return kind.field(name)[1] if name in kind.target.fields else None


@lower_getattr_generic(Reference)
def _load_field(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    index, field = kind.field(name)
    place = cgutils.gep_inbounds(builder, address, 0, index)
    return (
        place
        if isinstance(field, Reference)
        else impl_ret_borrowed(context, builder, field, builder.load(place))
    )


@intrinsic
def by_reference(typing_context: Any, value: Any) -> Any:
    """A stand-in with the tuple's fields. It is valid within the calling function, and owns no array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(value)(value), generate


@intrinsic
def item_by_reference(typing_context: Any, items: Any, index: Any) -> Any:
    """The same for a tuple in a typed list. `items[index]` copies it, and counts references to its arrays."""
    kind = Reference(items.item_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        accessor = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t])
        base_of = cgutils.get_or_insert_function(builder.module, accessor, "numba_list_base_ptr")
        base = builder.call(base_of, [_container_get_data(context, builder, items, arguments[0])])
        return builder.gep(builder.bitcast(base, context.get_value_type(kind)), [arguments[1]])

    return kind(items, types.intp), generate
