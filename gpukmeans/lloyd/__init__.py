"""Lloyd's loop and the search around it, written once for every device, metric and source."""
