"""The notation of short forms, and its adaptation to a layout."""
