"""The operators that only move elements. The rules of those that exporters use most carry values faster themselves."""

from shapecheck.solver import moves

moves("Transpose", "Expand", "Tile", "Split", "Slice", "Compress", "ReverseSequence", "Trilu", "CenterCropPad")
moves("Gather", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth")
moves("Scatter", "ScatterElements", "ScatterND", "Pad", inputs=(0, 2))
moves("TensorScatter", inputs=(0, 1))
moves("OneHot", inputs=(2,))
moves("Concat", inputs=range(2**31))
