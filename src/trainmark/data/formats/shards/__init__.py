"""Files that each hold many samples: TFRecords, WebDataset and Parquet."""
