"""Element types and the codecs between values and bits."""
