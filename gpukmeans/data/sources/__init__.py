"""Where the rows are. Algorithms see only `base.Source`, and never an array with a value a row."""
