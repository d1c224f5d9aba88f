- id: shapecheck
  name: shapecheck
  description: Check the shapes and types of the ONNX models that changed
  entry: shapecheck --quiet
  language: python
  files: (?i)\.onnx(txt|text|json)?$
  require_serial: true # it spreads the models over processes itself
  verbose: true # or warnings would go unseen

- id: shapecheck-all
  name: shapecheck (all models)
  description: Check every ONNX model when a model or the configuration changes
  entry: shapecheck .
  language: python
  files: (?i)\.(onnx(txt|text|json)?|textproto|txtpb|prototxt|pbtxt|json)$|(^|/)(shapecheck|pyproject)\.toml$
  pass_filenames: false
  verbose: true
