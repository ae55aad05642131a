- id: esm-check
  name: Check Lambda event source mappings
  entry: esm check --skip-other-files
  language: python
  files: \.(json|ya?ml|template)$
