# flats.csv is saved as a German spreadsheet saves it: a title, semicolons, decimal commas, empty rows and a total.
# held-out.csv has commas, its columns in another order, gaps, and a kind of heating that train lacks.
stages:
  - load:
      path: {train: flats.csv, test: held-out.csv}
      id: flat                 # 0007 stays 0007
      target: let
      drop: remark
      missing: "-"             # besides the empty cell, NA, n/a and ?
      on-error: skip           # leaves out the row of totals, and lists it
      max-skipped: 0.1
  - impute: {with: median}
  - impute: {with: most-frequent, columns: heating}
  - clip: {quantiles: [0.05, 0.95]}
  - fit-stats
  - normalize: {method: z-score}
  - encode: {as: one-hot}      # heating=gas and so on; the target becomes 0 and 1
  - stack: {into: features}
  - write: {path: build/flats, format: parquet}
