import io
from collections import Counter

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

_BUILTINS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def to_tflite(model):
    """The model's bytes, with nothing optimized or legalized."""
    from tucano.backends.tflite.writer import write_tflite

    file = io.BytesIO()
    write_tflite(model, file)
    return file.getvalue()


def interpreter(data, xnnpack=False):
    resolver = (
        OpResolverType.BUILTIN if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    return Interpreter(model_content=data, experimental_op_resolver_type=resolver)


def invoke(lite, inputs):
    for detail, array in zip(lite.get_input_details(), inputs, strict=True):
        if tuple(detail["shape"]) != np.shape(array):
            lite.resize_tensor_input(detail["index"], np.shape(array), strict=True)
    lite.allocate_tensors()
    for detail, array in zip(lite.get_input_details(), inputs, strict=True):
        if np.size(array):
            lite.set_tensor(detail["index"], np.asarray(array))
    lite.invoke()
    return [
        np.zeros(d["shape"], d["dtype"]) if 0 in d["shape"] else lite.get_tensor(d["index"])
        for d in lite.get_output_details()
    ]


def run_tflite(data, inputs, xnnpack=False):
    """The outputs of one call on a new interpreter."""
    return invoke(interpreter(data, xnnpack), inputs)


def lite_ops(data):
    """How often each operator occurs in a .tflite."""
    model = schema.ModelT.InitFromPackedBuf(data)
    names = [
        (code.customCode or b"").decode()
        or _BUILTINS[max(code.builtinCode, code.deprecatedBuiltinCode)]
        for code in model.operatorCodes or []
    ]
    return Counter(names[op.opcodeIndex] for g in model.subgraphs for op in g.operators or [])
