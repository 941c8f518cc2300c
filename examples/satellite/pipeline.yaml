# First make the scenes: python examples/satellite/make_scenes.py
stages:
  - load: {path: build/scenes, masks: build/masks}  # nodata comes from each TIFF's own tag
  - split: {train: 0.7, test: 0.3}                  # by scene: its tiles stay together
  - tile: {size: 64}                                # tiles at the edge are padded
  - clip: {quantiles: [0.02, 0.98]}                 # per band, from train's valid pixels
  - fit-stats
  - normalize: {method: z-score}
  - write: {path: build/tiles, fill: 0, mask-fill: 255}
