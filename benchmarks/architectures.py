"""Export well-known architectures with narrow random weights: python benchmarks/architectures.py FOLDER"""

from __future__ import annotations

import sys
from pathlib import Path

import torch
import transformers

TOKENS = torch.ones(2, 9, dtype=torch.int64)
BATCH_AND_LENGTH = {0: "batch", 1: "seq"}
# By input name: an example, and its dynamic axes.
TEXT = {"input_ids": (TOKENS, BATCH_AND_LENGTH), "attention_mask": (TOKENS.clone(), BATCH_AND_LENGTH)}
IMAGE = {"pixel_values": (torch.zeros(2, 3, 64, 64), {0: "batch", 2: "height", 3: "width"})}
FIXED_IMAGE = {"pixel_values": (torch.zeros(2, 3, 64, 64), {0: "batch"})}
AUDIO = {"input_values": (torch.zeros(2, 4000), {0: "batch", 1: "samples"})}

NARROW = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2}
LANGUAGE = NARROW | {"vocab_size": 100}
STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}

# By the model type of transformers: its inputs and its configuration.
ARCHITECTURES = {
    "bert": (TEXT, LANGUAGE),
    "roberta": (TEXT, LANGUAGE),
    "deberta-v2": (TEXT, LANGUAGE | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    "mpnet": (TEXT, LANGUAGE),
    "gpt2": (TEXT, {"n_embd": 32, "n_head": 4, "n_layer": 2, "use_cache": False}),
    "llama": (TEXT, LANGUAGE | {"num_key_value_heads": 2, "use_cache": False}),
    "vit": (FIXED_IMAGE, NARROW | {"image_size": 64}),
    "swin": (IMAGE, {"image_size": 64, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4}),
    "segformer": (IMAGE, STAGES | {"num_attention_heads": [1, 2, 2, 4]}),
    "resnet": (IMAGE, STAGES | {"embedding_size": 8}),
    "convnext": (IMAGE, STAGES),
    "mobilenet_v2": (IMAGE, {"depth_multiplier": 0.25}),
    "wav2vec2": (AUDIO, NARROW | {"conv_dim": [8] * 7}),
}


class LastHiddenState(torch.nn.Module):
    """The exporter passes inputs by position, and wants tensors back."""

    def __init__(self, network: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.network(**dict(zip(self.names, inputs))).last_hidden_state


def export(architecture: str, path: Path) -> None:
    inputs, settings = ARCHITECTURES[architecture]
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(architecture, **settings))
    torch.onnx.export(
        LastHiddenState(network, list(inputs)).eval(),
        tuple(example for example, _ in inputs.values()),
        path,
        input_names=list(inputs),
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for architecture in ARCHITECTURES:
        if not (path := folder / f"{architecture}.onnx").exists():
            export(architecture, path)
