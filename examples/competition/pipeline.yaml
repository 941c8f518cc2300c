# From a competition's raw files to a matrix of features. make_data.py writes the files, and predict.py fits a model.
stages:
  - load:
      path: {train: build/raw/train.csv, test: build/raw/test.csv}
      join: {path: build/raw/shops.csv, key: shop}
      id: id
      target: sales
  - filter: {keep: sales > 0, splits: train}             # closed days
  - dedupe: {by: id}                                     # days that were exported twice
  - split: {train: 0.85, validation: 0.15, order: day}   # the latest days, as the test's are
  - dates: {columns: day, parts: weekday}
  - derive:
      sales: log(sales)                                  # `invert` undoes it
      area: log(area)
  - encode: {columns: shop, as: target}
  - encode: {columns: offers, as: multi-hot, separator: "|"}
  - encode: {columns: crowd, as: ordinal, order: [low, usual, high]}
  - encode: {columns: [kind, day_weekday], min-count: 1000}
  - impute: {with: median, columns: rain}
  - log1p: {columns: rain}
  - fit-stats
  - normalize
  - stack: {into: features}
  - write: {path: build/features}
