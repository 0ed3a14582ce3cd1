"""From the caller's X to rows that the algorithms can work on."""
