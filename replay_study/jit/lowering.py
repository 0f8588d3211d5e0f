"""Teach Numba to read a struct's fields and call its methods, in machine code or Python."""

from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel.models import PrimitiveModel
from numba.core.errors import TypingError
from numba.core.ir import SetAttr
from numba.core.rewrites import Rewrite, register_rewrite
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, Signature
from numba.extending import (
    box,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    register_model,
    unbox,
)

from replay_study.jit.arrays import unbox_address

Constants = tuple[tuple[str, int], ...]
_SLOT = ir.IntType(64)


class Member(NamedTuple):
    slot: int
    kind: Any
    """A field's Numba type, or a method's signature."""

    @property
    def is_method(self) -> bool:
        return isinstance(self.kind, Signature)


class StructType(types.Type):
    """A pointer to the slots of an instance of `cls`, or of a subclass."""

    def __init__(self, cls: Any, constants: Constants = ()) -> None:
        self.cls, self.constants = cls, dict(constants)
        super().__init__(f"{cls.__module__}.{cls.__qualname__}{self.constants or ''}")

    @property
    def key(self) -> Any:
        return self.cls, self.name

    def can_convert_to(self, _typing: Any, other: Any) -> Any:
        is_base = isinstance(other, StructType) and issubclass(self.cls, other.cls)
        return Conversion.safe if is_base and not other.constants else None


@register_model(StructType)
class _Model(PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, _SLOT.as_pointer())


unbox(StructType)(unbox_address)


@box(StructType)
def _box(_kind: Any, struct: Any, boxer: Any) -> Any:
    instance = boxer.builder.load(_slot(boxer.builder, struct, 0, boxer.pyapi.pyobj))
    boxer.pyapi.incref(instance)
    return instance


@lower_cast(StructType, StructType)
def _to_base(_context: Any, _builder: Any, _source: Any, _target: Any, struct: Any) -> Any:
    return struct


def _slot(builder: Any, struct: Any, index: int, content: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [_SLOT(index)]), content.as_pointer())


def _field(context: Any, builder: Any, struct: Any, member: Member) -> Any:
    return _slot(builder, struct, member.slot, context.get_data_type(member.kind))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        if name in kind.constants:
            return types.literal(kind.constants[name])
        member = kind.cls.members.get(name)
        if member is None:
            raise TypingError(
                f"compiled code sees no `{name}` in {kind.cls.__name__}. It sees @compiled "
                "methods, and fields annotated as int, float, bool, an array type or a Struct"
            )
        if member.is_method:
            self.context.refresh()
            return types.BoundFunction(_method_template(name), kind)
        return member.kind


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    if name in kind.constants:
        return _SLOT(kind.constants[name])
    member = kind.cls.members[name]
    return context.unpack_value(builder, member.kind, _field(context, builder, struct, member))


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    member = signature.args[0].cls.members[name]
    value = context.cast(builder, values[1], signature.args[1], member.kind)
    context.pack_value(builder, member.kind, value, _field(context, builder, values[0], member))


@register_rewrite("after-inference")
class _CheckAssignments(Rewrite):
    """Rewrites nothing. It is the one place where both sides' types are known."""

    def match(self, _function: Any, block: Any, kinds: Any, _calls: Any) -> bool:
        for line in block.find_insts(SetAttr):
            if isinstance(struct := kinds[line.target.name], StructType):
                label, field = f"{struct.cls.__name__}.{line.attr}", struct.cls.members[line.attr]
                if line.attr in struct.cls.constant_names:
                    raise TypingError(f"{label} is a Constant", line.loc)
                if field.kind == types.int64 and isinstance(kinds[line.value.name], types.Float):
                    raise TypingError(f"{label} is an int, and would drop a fraction", line.loc)
        return False


@cache
def _method_template(name: str) -> type:
    class Method(AbstractTemplate):
        key = (StructType, name)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            declared = self.this.cls.members[name].kind
            fits = not keywords and len(arguments) == len(declared.args)
            return declared.replace(recvr=self.this) if fits else None

    @lower_builtin(Method.key, StructType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, returned = context.call_conv, signature.return_type
        function = convention.get_function_type(returned, signature.args).as_pointer()
        slot = signature.args[0].cls.members[name].slot
        address = builder.load(_slot(builder, values[0], slot, function))
        status, result = convention.call_function(
            builder, address, returned, signature.args, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return Method


@intrinsic(prefer_literal=True)
def _call_python(_typing: Any, slot: Any, returned: Any, arguments: Any) -> Any:
    """Compiled code keeps the GIL, so it may call Python, and exceptions pass through it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        unpacked = cgutils.unpack_tuple(builder, values[2])
        function = builder.load(_slot(builder, unpacked[0], slot.literal_value, python.pyobj))
        objects = list(map(python.from_native_value, arguments, unpacked))
        answer = python.call_function_objargs(function, objects)
        for reference in objects:
            python.decref(reference)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
            context.call_conv.return_exc(builder)
        result = python.to_native_value(signature.return_type, answer)
        python.decref(answer)
        with cgutils.if_unlikely(builder, result.is_error):
            context.call_conv.return_exc(builder)
        return result.value

    return returned.instance_type(slot, returned, arguments), emit


def call_into_python(slot: int, returned: Any) -> Any:
    """A function to compile, which passes its arguments on to the Python function in `slot`."""

    def bridge(*arguments: Any) -> Any:
        return _call_python(slot, returned, arguments)

    return bridge
