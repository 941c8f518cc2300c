# yaml-language-server: $schema=docs/pipeline.schema.json
stages:
  - load: {path: data/shapes}            # one folder a class
  - split: {train: 0.8, validation: 0.1, test: 0.1}
  - resize: {shorter: 72}
  - center-crop: {size: 64}
  - to-unit-range                        # x / 255
  - ./stages/auto_gamma.py: {median: 0.4}  # this project's own stage; see stages/README.md
  - fit-stats                            # mean and std, from train alone
  - normalize: {method: z-score}
  - write: {path: build/shapes, format: parquet}
