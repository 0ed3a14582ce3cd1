"""Users' table files: read them, decide which rows and columns are features, write them back."""
