"""Export a well-known architecture at its real size, with random weights: full_size_models.py NAME FILE"""

import sys

import torch
import transformers
from execution import CACHED_TOKENS, feeds_for
from torch import nn

SMOLLM2 = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))

    def forward(self, image):
        return self.network(image).logits


class DecoderStep(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.network = transformers.AutoModelForCausalLM.from_config(config)

    def forward(self, input_ids, attention_mask, *past):
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2])):
            cache.update(key, value, layer)
        logits = self.network(input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def unit(channels, filters, size=1, stride=1):
    conv = nn.Conv2d(channels, filters, size, stride, size // 2)
    nn.init.kaiming_normal_(conv.weight)  # with the default, the image fades out within a few layers
    return nn.Sequential(conv, nn.SiLU())


class Stage(nn.Module):
    """Half of the channels go through a run of 3x3 pairs, and the result of every pair is kept."""

    def __init__(self, channels, filters, depth=1, *, residual=False):
        super().__init__()
        half, self.residual = filters // 2, residual
        self.enter, self.leave = unit(channels, filters), unit((2 + depth) * half, filters)
        self.pairs = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth))

    def forward(self, x):
        parts = list(self.enter(x).split(self.enter[0].out_channels // 2, 1))
        for pair in self.pairs:
            parts.append(parts[-1] + pair(parts[-1]) if self.residual else pair(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """The layers of YOLOv8n: 3.2 million weights, 80 classes."""

    def __init__(self):
        super().__init__()
        self.stem = unit(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), Stage(width, width, depth, residual=True))
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.narrow, self.pool, self.widen = unit(256, 128), nn.MaxPool2d(5, 1, 2), unit(512, 256)
        self.upward = nn.ModuleList([Stage(384, 128), Stage(192, 64)])
        self.shrink = nn.ModuleList([unit(64, 64, 3, 2), unit(128, 128, 3, 2)])
        self.downward = nn.ModuleList([Stage(192, 128), Stage(384, 256)])
        self.sides, self.classes = (
            nn.ModuleList(nn.Sequential(unit(c, n, 3), unit(n, n, 3), nn.Conv2d(n, n, 1)) for c in (64, 128, 256))
            for n in (64, 80)
        )

    def forward(self, image):
        x, levels = self.stem(image), []
        for stage in self.stages:
            levels.append(x := stage(x))
        pooled = [self.narrow(levels.pop())]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        rising = [self.widen(torch.cat(pooled, 1))]
        for stage in self.upward:
            rising.append(stage(torch.cat([nn.functional.interpolate(rising[-1], scale_factor=2), levels.pop()], 1)))
        falling = [rising.pop()]
        for shrink, stage in zip(self.shrink, self.downward):
            falling.append(stage(torch.cat([shrink(falling[-1]), rising.pop()], 1)))
        bins, scores = (
            torch.cat([head(level).flatten(2) for head, level in zip(heads, falling)], 2)
            for heads in (self.sides, self.classes)
        )
        weights = bins.reshape(image.shape[0], 4, 16, -1).transpose(1, 2).softmax(1)
        sides = nn.functional.conv2d(weights, torch.arange(16.0).reshape(1, 16, 1, 1))[:, 0]
        return torch.cat([sides, scores.sigmoid()], 1)


class Recogniser(nn.Module):
    """Speech to letters: three bidirectional LSTM layers of 320, over 80 mel bands."""

    def __init__(self):
        super().__init__()
        self.layers, self.letters = nn.LSTM(80, 320, 3, batch_first=True, bidirectional=True), nn.Linear(640, 32)

    def forward(self, frames):
        return self.letters(self.layers(frames)[0]).log_softmax(-1)


def export(model, path):
    torch.manual_seed(0)
    outputs = ["logits"]
    if model in ("resnet50", "yolov8n"):
        module, side = (Classifier(), 224) if model == "resnet50" else (Detector(), 640)
        feeds, axes = feeds_for(model, (1, 3, side, side)), {"image": {0: "batch"}}
    elif model == "bilstm":
        module, feeds, axes = Recogniser(), feeds_for(model, (1, 50, 80)), {"frames": {0: "batch", 1: "time"}}
    else:
        config = transformers.GPT2Config() if model == "gpt2" else transformers.LlamaConfig(**SMOLLM2)
        module, feeds = DecoderStep(config), feeds_for(model, (1, 2))
        feeds["attention_mask"] = torch.ones((1, CACHED_TOKENS + 2), dtype=torch.int64)
        past = [name for name in feeds if name.startswith("past")]
        outputs += [name.replace("past", "present") for name in past]
        axes = {name: {0: "batch", 2: "past"} for name in past}
        axes |= {"input_ids": {0: "batch", 1: "seq"}, "attention_mask": {0: "batch", 1: "total"}}
    inputs = tuple(map(torch.as_tensor, feeds.values()))
    names = {"input_names": list(feeds), "output_names": outputs, "dynamic_axes": axes}
    torch.onnx.export(module.eval(), inputs, path, opset_version=17, dynamo=False, **names)


if __name__ == "__main__":
    export(*sys.argv[1:])
