"""Runs MXNet itself. It needs the environment of requirements.txt."""

import os

import mxnet as mx

from tests.mxnet.networks import seeded_weight, with_seeded_weights


def use_plain_operators():
    """With oneDNN, MXNet contradicts its own plain operators on LFFD and on a GluonCV SSD."""
    os.environ.update(MXNET_SUBGRAPH_BACKEND="NONE", MXNET_MKLDNN_ENABLED="0")


def bind(prefix, inputs):
    """A function that runs the latest epoch on `inputs` and gives its outputs. Labels are zeros."""
    symbol = mx.sym.load(f"{prefix}-symbol.json")
    latest = max(prefix.parent.glob(f"{prefix.name}-*.params"))
    arrays = {name[4:]: array for name, array in dict(mx.nd.load(str(latest))).items()}
    arrays.update({name: mx.nd.array(array) for name, array in inputs.items()})
    names = symbol.list_inputs()
    shapes = {name: array.shape for name, array in arrays.items() if name in names}
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", **shapes)
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        array[:] = arrays.get(name, 0)
    return lambda: [output.asnumpy() for output in executor.forward(is_train=False)]


def seed_symbol(symbol_file, shape, folder):
    """The prefix of a checkpoint with seeded weights, and their shapes."""
    symbol = mx.sym.load(str(symbol_file))
    arguments, _, states = symbol.infer_shape(data=shape)
    names = [f"arg:{name}" for name in symbol.list_arguments()]
    names += [f"aux:{name}" for name in symbol.list_auxiliary_states()]
    shapes = dict(zip(names, arguments + states, strict=True))
    del shapes["arg:data"]
    return with_seeded_weights(symbol_file, shapes, folder), shapes


def export_gluoncv(name, side, folder):
    """The prefix of what GluonCV's export_block writes for a model, with seeded weights."""
    import gluoncv

    net = gluoncv.model_zoo.get_model(name, pretrained_base=False)
    net.initialize()
    net(mx.nd.zeros((1, 3, side, side)))
    for key, weight in net.collect_params().items():
        # Anchors and such are constants.
        if key.endswith(("weight", "bias", "gamma", "beta", "running_mean", "running_var")):
            weight.set_data(mx.nd.array(seeded_weight(key, weight.shape)))
    gluoncv.utils.export_block(str(folder / name), net, data_shape=(side, side, 3))
    return folder / name
