"""What the hub tests load and feed. record_expected.py gives the same to transformers."""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

EXPECTED = Path(__file__).parent / "expected"
NAMES = {"id2label": {str(i): name for i, name in enumerate(["ant", "bee", "cow", "doe"])}}
TINY_RESNET = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 16, 16, 24],
    "depths": [1, 2, 1, 1],
}
RESNET = {**TINY_RESNET, **NAMES, "architectures": ["ResNetForImageClassification"]}
DETR = {
    **NAMES,
    "model_type": "detr",
    "architectures": ["DetrForObjectDetection"],
    "d_model": 16,
    "num_queries": 5,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 20,
}
VIT = {
    **NAMES,
    "model_type": "vit",
    "architectures": ["ViTForImageClassification"],
    "hidden_size": 24,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "image_size": 32,
    "patch_size": 8,
}
DINOV2 = {
    "model_type": "dinov2",
    "architectures": ["Dinov2Model"],
    "hidden_size": 24,
    "mlp_ratio": 2,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "image_size": 40,
    "patch_size": 8,
}
CHECKPOINTS = {
    "resnet_bottleneck": RESNET,
    "resnet_basic": {
        **RESNET,
        "layer_type": "basic",
        "downsample_in_first_stage": True,
        "hidden_act": "gelu",
    },
    "resnet_early_stride": {**RESNET, "downsample_in_bottleneck": True},
    "detr_own_backbone": {
        **DETR,
        "use_timm_backbone": False,
        "backbone": None,
        "backbone_config": {**TINY_RESNET, "out_features": ["stage3"]},
    },
    "detr_timm": {**DETR, "backbone": "resnet18", "activation_function": "gelu"},
    "detr_timm_dilated": {**DETR, "backbone": "resnet26", "dilation": True},
    "vit": VIT,
    "vit_oblong": {
        **VIT,
        "image_size": [20, 35],
        "patch_size": [4, 8],
        "qkv_bias": False,
        "hidden_act": "silu",
        "layer_norm_eps": 0.1,
    },
    "dinov2": DINOV2,
    "dinov2_gated": {**DINOV2, "use_swiglu_ffn": True, "qkv_bias": False},
}

PICTURE_SIZES = [(67, 45), (30, 101), (24, 24)]
CROP = {"do_center_crop": True, "crop_size": 20}
PROCESSORS = {
    "convnext_old": {
        "feature_extractor_type": "ConvNextFeatureExtractor",
        "size": 20,
        "crop_pct": 0.8,
    },
    "convnext_large": {
        "image_processor_type": "ConvNextImageProcessor",
        "size": {"shortest_edge": 384},
    },
    "detr_old": {"feature_extractor_type": "DetrFeatureExtractor", "size": 24, "max_size": 40},
    "detr": {
        "image_processor_type": "DetrImageProcessorFast",
        "size": {"shortest_edge": 30, "longest_edge": 41},
    },
    "detr_fixed": {
        "image_processor_type": "DetrImageProcessor",
        "size": {"height": 20, "width": 28},
    },
    "rt_detr": {
        "image_processor_type": "RTDetrImageProcessor",
        "size": {"height": 16, "width": 20},
    },
    "vit_nearest": {"image_processor_type": "ViTImageProcessor", "size": 18, "resample": 0},
    "vit_raw": {
        "image_processor_type": "ViTImageProcessor",
        "do_resize": False,
        "do_rescale": False,
        "do_normalize": False,
    },
    "vit_rescaled": {
        "image_processor_type": "ViTImageProcessor",
        "size": 18,
        "rescale_factor": 0.01,
        "image_mean": 1.0,
        "image_std": 0.25,
    },
    "deit": {"image_processor_type": "DeiTImageProcessor", "size": 25, **CROP},
    "clip": {"image_processor_type": "CLIPImageProcessor", "size": 23, **CROP},
    "bit_crop_only": {"image_processor_type": "BitImageProcessor", "do_resize": False, **CROP},
    "mobilenet_crop_past_the_edge": {
        "image_processor_type": "MobileNetV2ImageProcessor",
        "size": 17,
        **CROP,
    },
    "yolos": {
        "image_processor_type": "YolosImageProcessor",
        "size": {"shortest_edge": 40, "longest_edge": 90},
    },
    "yolos_old": {"feature_extractor_type": "YolosFeatureExtractor", "size": 32, "max_size": 100},
    "beit": {"image_processor_type": "BeitImageProcessor", "size": 18},
    "siglip": {"image_processor_type": "SiglipImageProcessor", "size": {"height": 9, "width": 12}},
}

PUBLIC_MODELS = ["microsoft/resnet-50", "facebook/detr-resnet-50", "google/vit-base-patch16-224"]
PUBLIC_EMBEDDERS = ["facebook/dinov2-small", "timm/resnet18.a1_in1k"]
# From scikit-image, which gives them as CC0 or in the public domain.
PHOTOGRAPHS = ["chelsea", "coffee", "astronaut"]


def seeded_tensor(name, shape):
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    if "query_position" in name:
        return values * 2  # Large enough that each query attends to a place of its own.
    if len(shape) > 1:
        return values / np.float32(np.sqrt(np.prod(shape[1:])))
    return np.exp(values / 4) if name.endswith(("running_var", "weight")) else values / 4


def write_checkpoint(folder, config, shapes):
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {name: seeded_tensor(name, shape) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def network_inputs(config):
    """Two pictures, of which the second is padded."""
    size = np.broadcast_to(config["image_size"], 2) if config["model_type"] == "vit" else (70, 97)
    inputs = {"pixel_values": np.random.default_rng(4).standard_normal((2, 3, *size), np.float32)}
    if config["model_type"] == "detr":
        inputs["pixel_mask"] = np.zeros((2, 70, 97), np.int64)
        inputs["pixel_mask"][0] = inputs["pixel_mask"][1, :40, :60] = 1
    return inputs


def samples(pixels):
    """Enough of a prepared picture to tell it from any other."""
    return pixels.reshape(-1)[np.random.default_rng(5).integers(0, pixels.size, 40)]
